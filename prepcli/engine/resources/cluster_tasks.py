"""What runs on a Dask worker, and the files by which work and results pass through the shared folder."""

import pickle
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from prepcli.core.errors import PrepcliError
from prepcli.engine.resources.blas import one_blas_thread
from prepcli.engine.resources.executor import T, Write
from prepcli.engine.resources.versions import check_versions
from prepcli.files.spills import new_file
from prepcli.files.writing.streams import opened


class Failure(NamedTuple):
    """An error that is no bug goes back as a result, so that Dask neither logs nor wraps it."""

    error: BaseException


def run_task(packed: Path, item: bytes, versions: dict[str, str]) -> bytes:
    try:
        check_versions(versions)
        with one_blas_thread():
            result = _unpacked(packed)(pickle.loads(item))
    except (PrepcliError, OSError, MemoryError) as error:
        result = Failure(error)
    return bytes(cloudpickle.dumps(result))


@lru_cache(maxsize=2)
def _unpacked(path: Path) -> Any:
    return fetched(path)


def park(folder: Path, value: object) -> Path:
    path = new_file(folder)
    with opened(path, "x", str(folder.parent)) as file:
        cloudpickle.dump(value, file)
    return path


def fetched(path: Path) -> Any:
    """Only this run writes in its folder, which is closed to other users."""
    with path.open("rb") as file:
        return pickle.load(file)


def taken(path: Path) -> Any:
    try:
        return fetched(path)
    finally:
        path.unlink()


def park_each(folder: Path, items: Iterable[Any]) -> list[Path]:
    return [park(folder, item) for item in items]


def park_result(folder: Path, make: Callable[[Any], Any], item: Any) -> Path:
    return park(folder, make(item))


def on_parked(work: Callable[[Any], T], path: Path) -> T:
    return work(fetched(path))


def write_file(write: Write, path: Path, name: str, pieces: list[Path]) -> None:
    # Not created here: if the run has ended and removed its temporary file, none must come back.
    with opened(path, "r+", name, will_sync=True) as file:
        write(file, map(fetched, pieces))
