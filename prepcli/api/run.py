"""Drives the engine for `fit`, `apply` and `invert`, for files and for tables in memory alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath

import polars as pl

from prepcli import engine
from prepcli.api.options import Options
from prepcli.data.settings import WriteOptions
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.state import SavedState


@dataclass
class Run(ABC):
    """One run. A subclass says where its tables go."""

    options: Options
    log: engine.BadValueLog
    workspace: engine.Workspace

    @abstractmethod
    def sink(self, name: str, write: WriteOptions) -> engine.TableSink:
        """The sink for this table, and for others of its format."""

    @abstractmethod
    def keep_rejects(self, frames: Iterable[pl.DataFrame], write: WriteOptions) -> str:
        """Returns what the summary calls the place that they went to."""

    def fit(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        supplied: Mapping[str, Source],
        sink: engine.TableSink,
        folds: int,
        folder: engine.FitFolder | None = None,
    ) -> tuple[engine.FitRun, bytes, engine.FitSummary]:
        """Returns the finished fit, its main state, which is not yet written, and its summary."""
        allowed, sample_train = engine.allowed(self.options.allow), self.options.report is not None
        dataset = engine.Dataset(recipe, sources, self.workspace, self.log)
        fitting = engine.FitRun(dataset, sink, folder, supplied, allowed, sample_train)
        state, summary = fitting.run(folds)
        rejects = self._rejects([*sources, *supplied.values()], recipe.write, in_order=False)
        summary.describe_bad_values(self.log, rejects)
        return fitting, state, summary

    def apply(
        self,
        state: SavedState,
        plan: engine.Plan,
        sources: Sequence[Source],
        names: Sequence[str],
        summarize: bool = True,
    ) -> engine.Summary:
        """The sources make one table, or one each if each has a name.

        Unless it is to `summarize`, which takes time, the summary has only the guard's warnings.
        """
        guard = engine.Guard(plan, state.train, engine.allowed(self.options.allow))
        applying = engine.ApplyRun(plan, self.workspace, self.log, guard)
        files = [applying.match_columns(source) for source in sources]
        if len(names) == 1:
            applying.write_one_table(files, self.sink(names[0], state.write), names[0])
        else:
            for _, alike in groupby(zip(files, names, strict=True), lambda pair: PurePath(pair[1]).suffix):
                own_files, own_names = zip(*alike, strict=True)
                applying.write_table_per_file(own_files, self.sink(own_names[0], state.write), own_names)
        self.log.check_max_bad(applying.rows)
        rejects = self._rejects(sources, state.write)
        summary = applying.summary(rejects) if summarize else engine.Summary()
        summary.note(applying.check_guard())
        if summarize:
            summary.describe_applied(plan, state, applying.written)
        return summary

    def invert(
        self, state: SavedState, plan: engine.Plan, source: Source, aliases: Mapping[str, str], name: str
    ) -> tuple[engine.Summary, dict[str, str]]:
        """Returns the summary, and the source's own name for each column that is left as it was."""
        inversion, sink = engine.Inversion(plan, source, aliases), self.sink(name, state.write)
        applying = engine.ApplyRun(plan, self.workspace, self.log)
        applying.write(inversion.spec(sink.format), [(source, inversion.origin)], sink, name)
        self.log.check_max_bad(applying.rows)
        summary = applying.summary(self._rejects([source], state.write))
        summary.describe_undone(inversion.undone, applying.written.rows)
        summary.note(inversion.notes)
        return summary, inversion.untouched()

    def _rejects(self, sources: Sequence[Source], write: WriteOptions, in_order: bool = True) -> str | None:
        """They are kept even if there are none, so that those of an earlier run do not linger."""
        if self.log.policy.action != "reject":
            return None
        return self.keep_rejects(self.log.rejects(sources, in_order), write)
