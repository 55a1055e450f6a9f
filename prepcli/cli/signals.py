"""Signals that ask the process to end become an exception, so that every clean-up runs first."""

import os
import signal
import sys
import threading
import time
from types import FrameType

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_handled: list[int] = []
_stopping = 0  # The signal that is ending the run.


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def install() -> None:
    """Handle each of the signals, unless the parent process chose to ignore it."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=_resend, args=(reading, threading.get_ident()), daemon=True).start()
    sys.unraisablehook = _rearm
    _handled.extend(number for number in _ENDING if signal.getsignal(number) != signal.SIG_IGN)
    reinstall()


def reinstall() -> None:
    """Call it after importing Polars, which installs a SIGINT handler of its own."""
    for number in _handled:
        signal.signal(number, _stop)


def raise_if_stopped() -> None:
    """Raise `Stopped` again. A library that calls back into Python may have turned it into another error."""
    if _stopping:
        raise Stopped(_stopping)


def exit_by(number: int) -> None:
    """Let the signal itself end the process, so that a shell or Make can tell it from a failure."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _stop(number: int, frame: FrameType | None) -> None:
    global _stopping
    if not _stopping:  # A second one must not cut the clean-up short.
        _stopping = number
        raise Stopped(number)


def _resend(arrivals: int, main_thread: int) -> None:
    """Repeat a signal until it is handled.

    One that lands on another thread, or between two reads, leaves the main thread waiting on a pipe.
    """
    while (number := os.read(arrivals, 1)[0]) not in _ENDING:
        pass
    while True:
        time.sleep(0.1)
        if not _stopping:
            signal.pthread_kill(main_thread, number)


def _rearm(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised in a finaliser, so the signal must come again."""
    global _stopping
    if isinstance(lost.exc_value, Stopped):
        _stopping = 0
    else:
        sys.__unraisablehook__(lost)
