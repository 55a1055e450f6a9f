"""What the command line asks of a suite."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import BenchmarkError


@dataclass(frozen=True)
class Settings:
    seed: int
    scale: float
    runs: int
    only: list[str]
    alone: bool  # Without the peers.

    def rows(self, full):
        return max(int(full * self.scale), min(full, 100))

    def jobs(self, names):
        """The chosen jobs, each with a scratch folder that lasts until the next."""
        if unknown := set(self.only) - set(names):
            raise BenchmarkError(f"no job is called {min(unknown)}; there are {', '.join(names)}")
        for name in self.only or names:
            print(f"{name} ...", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
                yield name, Path(folder)
