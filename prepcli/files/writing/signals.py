"""Putting off the signals that stop a run, for work that must not be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP only once the block has ended.

    A signal mask would not do: another thread would take the signal, and Python would still run its handler.
    """
    caught: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # No other thread is interrupted.
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    if (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                        handlers.callback(signal.signal, number, handler)
                        signal.signal(number, lambda number, _: caught.append(number))
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])
