"""What a process that stays alive does for the `steps` suite. Nothing here may load NumPy or Polars early."""

import os
import shutil
import time
from contextlib import chdir, redirect_stderr
from importlib import import_module
from io import StringIO

SPLITS = ("train", "validation", "test")


def start(is_command):
    """The command line sets up its own process. Waiting BLAS threads would spin, and count as CPU time."""
    from prepcli.cli.process import tune
    from prepcli.data.limits import BLAS_THREADS

    os.environ.pop("_RJEM_MALLOC_CONF", None)  # Polars set it in the parent.
    os.environ.update(dict.fromkeys([*BLAS_THREADS, "OMP_NUM_THREADS"], "1"))
    if is_command:
        tune()


def command(folder):
    """`prepcli fit`. Like the others, it returns its CPU seconds and the shapes of the splits."""
    import polars as pl

    from prepcli.cli.main import run

    shutil.rmtree(folder / "prepcli", ignore_errors=True)
    with chdir(folder), redirect_stderr(StringIO()) as messages:
        began = time.process_time()
        if run(["fit", "recipe.yaml", "data.parquet", "-o", "prepcli"]):
            raise RuntimeError(messages.getvalue())
        seconds = time.process_time() - began
    splits = [pl.scan_parquet(folder / "prepcli" / f"{name}.parquet") for name in SPLITS]
    shapes = [(each.select(pl.len()).collect().item(), len(each.collect_schema())) for each in splits]
    return {"command": seconds}, shapes


def api(folder):
    import polars as pl

    import prepcli

    frame = pl.read_parquet(folder / "data.parquet")
    began = time.process_time()
    fitted = prepcli.fit(folder / "recipe.yaml", frame)
    return {"api": time.process_time() - began}, [getattr(fitted, name).shape for name in SPLITS]


def script(module, name, folder):
    """It is timed from file to files, and from frame to frames."""
    import polars as pl

    from benchmarks.rivals.polars_files import write

    function = getattr(import_module(f"benchmarks.rivals.steps.{module}"), name.replace(" ", "_"))
    for split in SPLITS:
        (folder / f"{split}.parquet").unlink(missing_ok=True)
    with chdir(folder):
        began = time.process_time()
        frame = pl.read_parquet("data.parquet")
        read = time.process_time()
        parts = function(frame)
        made = time.process_time()
        for split, part in parts.items():
            write(part, folder / f"{split}.parquet")
        seconds = {"files": time.process_time() - began, "frames": made - read}
    return seconds, [part.shape for part in parts.values()]
