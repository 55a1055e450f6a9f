"""Whole processes, timed in turns, with their outputs counted."""

import os
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl

HERE = Path(__file__).parent
RECIPES = HERE / "recipes"
ENOUGH_SECONDS = 1  # A call that has had as many is not repeated.


class BenchmarkError(Exception):
    pass


class CutOff(Exception):
    """A command met its limit of time or memory."""


@dataclass(frozen=True)
class Command:
    argv: list
    out: Path  # The folder that it writes its tables to. They are counted, then deleted.
    rows: int | None  # That it must write, or None if a step decides.
    most_seconds: int = 0
    most_gigabytes: int = 0
    once: bool = False  # For one that takes minutes and cannot win.
    status: int = 0  # That it must exit with.


@dataclass(frozen=True)
class Measure:
    seconds: float
    cpu: float
    megabytes: float
    cells: int  # Written.

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def prepcli(*arguments):
    return module("prepcli", *arguments)


def module(name, *arguments):
    return [sys.executable, "-m", name, *arguments]


def measure(command, keep=False):
    command.out.mkdir(parents=True, exist_ok=True)
    limits = [command.most_seconds, command.most_gigabytes * 10**9]
    argv = [str(each) for each in [sys.executable, "-IS", HERE / "stopwatch.py", *limits, *command.argv]]
    # Without cached bytecode, start-up would be timed as no installation has it.
    # Polars has set its allocator's variable here, and the command would take that for the user's choice.
    left_out = ("PYTHONDONTWRITEBYTECODE", "_RJEM_MALLOC_CONF")
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    done = subprocess.run(argv, capture_output=True, text=True, cwd=HERE.parent, env=environment, check=True)
    status, seconds, cpu, peak = map(float, done.stdout.split())
    if status == -signal.SIGALRM:
        raise CutOff(f"over {command.most_seconds} s")
    if status and command.most_gigabytes and ("MemoryError" in done.stderr or "alloc" in done.stderr):
        raise CutOff(f"over {command.most_gigabytes} GB")
    shown = " ".join(map(str, command.argv[:12]))
    if status != command.status:
        raise BenchmarkError(f"{shown} failed:\n{done.stderr[-1500:]}")
    rows, cells = _count(command.out, keep)
    if rows == 0 if command.rows is None else rows != command.rows:
        raise BenchmarkError(f"{shown} wrote {rows} rows, not {command.rows or 'some'}")
    return Measure(seconds, cpu, peak / 1e6, cells)


def in_turns(commands, runs):
    """Each command's medians, or its CutOff. Taking turns spreads the machine's noise over all of them."""
    found, cut = {name: [] for name in commands}, {}
    for _ in range(runs):
        for name, command in commands.items():
            try:
                if name not in cut and not (command.once and found[name]):
                    found[name].append(measure(command))
            except CutOff as reason:
                cut[name] = reason
    return {name: cut.get(name) or _median(each) for name, each in found.items()}


def fewest_seconds(calls, runs):
    """The fewest CPU seconds by name, since noise only adds; and what each call says that it made.

    A call is a pool of one process and a function, which returns a dict of seconds and what it made.
    """
    times, made = [[] for _ in calls], []
    for _ in range(runs):
        for (process, call), own in zip(calls, times, strict=True):
            if sum(max(each.values()) for each in own) < ENOUGH_SECONDS:
                seconds, result = process.submit(call).result()
                own.append(seconds)
                made.append(result)
    return {name: min(each[name] for each in own) for own in times for name in own[0]}, made


def ratio(seconds, other, digits=1):
    """A time that is no more than the start-up has none."""
    return f"{seconds / other:.{digits}f}" if min(seconds, other) > 0 else "-"


def _median(measures):
    return Measure(*map(statistics.median, zip(*(vars(each).values() for each in measures), strict=True)))


def _count(folder, keep):
    rows = cells = 0
    for path in [*folder.rglob("*.csv"), *folder.rglob("*.parquet")]:
        table = pl.scan_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.scan_parquet(path)
        height = table.select(pl.len()).collect().item()
        rows, cells = rows + height, cells + height * len(table.collect_schema())
        if not keep:
            path.unlink()
    return rows, cells
