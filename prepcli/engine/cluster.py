"""The executor on Dask. Workers read, measure, transform and write; only handles and statistics come back.

Every task reads its input from the shared folder and writes new files there, so one whose worker dies can
simply run again.
"""

import logging
import pickle
import platform
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, lru_cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from prepcli.data.errors import MachineError, PrepcliError, UsageError, needs_extra
from prepcli.engine.executor import A, Executor, T, Write, one_blas_thread
from prepcli.engine.store import new_file
from prepcli.io.source import FileChunks
from prepcli.io.streams import opened, shown_name
from prepcli.version import __version__

# Loaded only by the steps or files that need them, so their installed versions are taken.
_LIBRARIES = (
    *("chardet", "mmh3", "msgspec", "onnxruntime", "pyarrow"),
    *("pystemmer", "rapidfuzz", "scipy", "simplemma", "tokenizers"),
)


@cache
def versions() -> dict[str, str]:
    found = {
        "prepcli": __version__,
        "Python": "{}.{}".format(*sys.version_info),
        "Polars": pl.__version__,
        "NumPy": np.__version__,
        # Rows are grouped by these hashes, which may also depend on the processor.
        "the Polars hash": str(pl.DataFrame({"text": ["a" * 99], "number": [0.5]}).hash_rows()[0]),
    }
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # A step that needs it says so itself.
            found[name] = metadata.version(name)
    return found


def check_versions(client: dict[str, str]) -> None:
    """Runs with each task, because a worker may join at any time."""
    for name, own in versions().items():
        if client.get(name, own) != own:
            message = f"the worker on {platform.node()} has {name} {own}, and the client has {client[name]}"
            raise MachineError(message, hint="install the same versions on machines of the same kind")


with needs_extra("dask", "--cluster"):
    import cloudpickle
    import dask
    import distributed


_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 30  # With no worker at all.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1GB", "distributed.admin.tick.limit": "1h"}


class Cluster(Executor):
    def __init__(self, address: str, folder: Path, workers: int) -> None:
        """`workers` is the size of a local cluster."""
        self._folder, self._address = folder, address
        self._stack = ExitStack()
        try:
            self._stack.enter_context(dask.config.set(_SETTINGS))
            self._client = self._connect(workers)
            self._wait_for_workers()
            self.require([str(folder)], "set TMPDIR to a folder that they share, under the same path")
            self._window = 2 * sum(self._client.nthreads().values())
        except BaseException:
            self.close()
            raise

    def require(
        self, paths: Sequence[str], hint: str = "put it on a folder that they share, under the same path"
    ) -> None:
        """Refuse workers that have another prepcli, or cannot see these files."""

        # A closure goes by value, so it runs even where prepcli is absent.
        def probe() -> tuple[str | None, list[str]]:
            import importlib
            import os

            try:
                version = importlib.import_module("prepcli").__version__
            except ImportError:
                return None, []
            return version, [path for path in paths if not os.access(path, os.R_OK)]

        for worker, (version, unseen) in self._client.run(probe).items():
            if version != __version__:
                has = f"prepcli {version}" if version else "no prepcli"
                message = f"the worker {worker} has {has}, and this is prepcli {__version__}"
                raise MachineError(message, hint="install the same version on every machine")
            if unseen:
                raise MachineError(f"the worker {worker} cannot read {unseen[0]}", hint=hint)

    def map(self, work: Callable[[A], T], items: Iterable[A], /) -> Iterator[T]:
        if isinstance(items, FileChunks):
            self.require(items.paths)
            (paths,) = self._map(partial(dump_each, self._folder), [items])
            for path, result in zip(paths, self._map(partial(on_dumped, work), paths), strict=True):
                path.unlink()
                yield result
        else:
            yield from self._map(work, items)

    def map_each(self, jobs: Iterable[tuple[Callable[[A], T], Iterable[A]]]) -> Iterator[T]:
        return (result for work, items in jobs for result in self.map(work, items))

    def keep_remote(self, encode: Callable[[A], Any]) -> Callable[[A], Any]:
        return partial(dump_result, self._folder, encode)

    def write(self, file: BinaryIO, write: Write, pieces: Iterable[Any]) -> None:
        path = getattr(file, "name", None)
        if not isinstance(path, Path) or not path.is_file():  # Only this process has its own stdout or pipe.
            write(file, (load_and_delete(piece) for piece in pieces))
            return
        self.require([str(path)], "write to a folder that they share, under the same path")
        every, name = list(pieces), shown_name(file)
        deque(self._map(partial(write_file, write, path, name), [every]), maxlen=0)
        for piece in every:
            piece.unlink()

    def close(self) -> None:
        with suppress(Exception):  # The run's own outcome matters more than a rough goodbye.
            self._stack.close()

    def _connect(self, workers: int) -> Any:
        logger = logging.getLogger("distributed")
        self._stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        target: Any = self._address
        if target == "local":
            # Each process has an HTTP server, which would listen on every address unless it is told one.
            loopback = "127.0.0.1:0"
            target = self._stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    scheduler_port=0,
                    dashboard_address=loopback,
                    worker_dashboard_address=loopback,
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    local_directory=str(self._folder),
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            return self._stack.enter_context(
                distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except ValueError as error:
            hint = "give `local`, or an address such as tcp://HOST:8786"
            raise UsageError(f"--cluster: {self._address} is not an address: {error}", hint=hint) from None
        except OSError:
            hint = "start one with `dask scheduler`, or use --cluster local"
            raise MachineError(f"no Dask scheduler answers at {self._address}", hint=hint) from None

    def _wait_for_workers(self) -> None:
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                hint = f"start some with `dask worker {self._address}`"
                raise MachineError(
                    f"the cluster has had no worker for {_NO_WORKER_SECONDS} seconds", hint=hint
                )
            time.sleep(0.1)

    def _map(self, work: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        # The work may be large, so it goes once, by the folder. Scattered data would die with its worker.
        packed = dump(self._folder, work)
        running: deque[Any] = deque()
        try:
            for item in items:
                task = packed, cloudpickle.dumps(item), versions()
                running.append(self._client.submit(run_task, *task, pure=False))
                if len(running) > self._window:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            running.clear()  # Dask drops a task when nothing refers to it.
            packed.unlink(missing_ok=True)

    def _result(self, future: Any) -> Any:
        while True:
            try:
                result = pickle.loads(future.result(timeout=2))
                break
            except TimeoutError:
                with suppress(OSError):  # If the scheduler has gone, the future will say so.
                    self._wait_for_workers()
            except distributed.KilledWorker:
                raise MachineError(
                    "workers keep dying on one task", hint="they may have too little memory"
                ) from None
            except (OSError, distributed.client.FutureCancelledError) as error:
                raise MachineError(f"the cluster at {self._address} was lost: {error}") from None
        if isinstance(result, Exception):
            raise result
        return result


def run_task(packed: Path, item: bytes, versions: dict[str, str]) -> bytes:
    try:
        check_versions(versions)
        with one_blas_thread():
            result = _load_work(packed)(pickle.loads(item))
    except (PrepcliError, OSError, MemoryError) as error:
        result = error  # It is no bug, so it goes back as a result, which Dask neither logs nor wraps.
    return bytes(cloudpickle.dumps(result))


def dump(folder: Path, value: object) -> Path:
    path = new_file(folder)
    with opened(path, "x", str(folder.parent)) as file:
        cloudpickle.dump(value, file)
    return path


def load(path: Path) -> Any:
    """Only this run writes in its folder, which is closed to other users."""
    with path.open("rb") as file:
        return pickle.load(file)


_load_work = lru_cache(maxsize=2)(load)


def load_and_delete(path: Path) -> Any:
    try:
        return load(path)
    finally:
        path.unlink()


def dump_each(folder: Path, items: Iterable[Any]) -> list[Path]:
    return [dump(folder, item) for item in items]


def dump_result(folder: Path, make: Callable[[Any], Any], item: Any) -> Path:
    return dump(folder, make(item))


def on_dumped(work: Callable[[Any], T], path: Path) -> T:
    return work(load(path))


def write_file(write: Write, path: Path, name: str, pieces: list[Path]) -> None:
    # Not created here: if the run has ended and removed its temporary file, none must come back.
    with opened(path, "r+", name, will_sync=True) as file:
        write(file, map(load, pieces))
