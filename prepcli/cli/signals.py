"""Signals that ask the process to end become an exception, so that every clean-up runs first."""

import os
import signal
import sys
import threading
import time
from functools import cache
from types import FrameType

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_stopping = 0  # The signal that is being obeyed.


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def listen() -> None:
    """Call it again after importing Polars, which puts in a SIGINT handler of its own."""
    _watch()
    for number in _ENDING:
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler, _stop):
            signal.signal(number, _stop)


def obey() -> None:
    """A library that calls back into Python may have turned `Stopped` into an error of its own."""
    if _stopping:
        raise Stopped(_stopping)


def end_by(number: int) -> None:
    """A shell or Make can tell a signal from a failure only if the signal itself ends the process."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _stop(number: int, frame: FrameType | None) -> None:
    global _stopping
    if not _stopping:  # A second one must not cut the clean-up short.
        _stopping = number
        raise Stopped(number)


@cache
def _watch() -> None:
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=_insist, args=(reading, threading.get_ident()), daemon=True).start()
    sys.unraisablehook = _rearm


def _insist(arrivals: int, main_thread: int) -> None:
    """A signal that lands on another thread, or between two reads, leaves the main one waiting on a pipe."""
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
