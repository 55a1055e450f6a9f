"""Signals that ask the process to end become an exception, so that every clean-up runs first."""

import signal
from types import FrameType

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def listen() -> None:
    """Call it again after importing Polars, which puts in a SIGINT handler of its own."""
    for number in _ENDING:
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler, _stop):
            signal.signal(number, _stop)


def end_by(number: int) -> None:
    """A shell or Make can tell a signal from a failure only if the signal itself ends the process."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _stop(number: int, frame: FrameType | None) -> None:
    for each in _ENDING:  # A second one must not cut the clean-up short.
        signal.signal(each, signal.SIG_IGN)
    raise Stopped(number)
