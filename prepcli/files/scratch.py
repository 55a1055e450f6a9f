"""A run's temporary folder, under TMPDIR. It is made when first needed, and never outlives its use."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from threading import Lock

from prepcli.files.writing.signals import signals_held

_PREFIX = "prepcli-spill-"


class Scratch:
    """A live run holds a lock on its folder. One that nobody holds was left by SIGKILL, and is cleared."""

    def __init__(self) -> None:
        self._parent = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
        self._path: Path | None = None
        self._descriptor = -1
        self._making = Lock()

    def path(self) -> Path:
        with self._making:
            while self._path is None:
                self._make()
            return self._path

    def close(self) -> None:
        with signals_held():
            if self._path is not None:
                _remove(self._path)
                os.close(self._descriptor)
                self._path = None

    def sweep(self) -> None:
        with suppress(OSError):
            for folder in list(self._parent.glob(f"{_PREFIX}{_host()}-*")):
                with suppress(OSError):
                    descriptor = _locked(folder)
                    try:
                        if os.fstat(descriptor).st_uid == os.getuid():
                            _remove(folder)
                    finally:
                        os.close(descriptor)

    def _make(self) -> None:
        import tempfile

        # With the folder named, a TMPDIR that cannot be used is an error, not a reason to fill another disk.
        path = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{_host()}-", dir=self._parent))
        with suppress(BlockingIOError, FileNotFoundError):  # Another run's sweep came between the two steps.
            self._descriptor = _locked(path)
            if path.exists():
                self._path = path
            else:
                os.close(self._descriptor)


def _host() -> str:
    """On a shared folder, a lock may be seen on its own machine only."""
    return "".join(filter(str.isalnum, os.uname().nodename))


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path) -> None:
    import shutil

    for _ in range(5):  # A worker that is still winding down may add a file meanwhile.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
