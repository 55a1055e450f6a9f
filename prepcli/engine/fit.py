"""`fit`, from the split on: learn from each train part, save the state, and deliver each part."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

import msgspec
import numpy as np
from msgspec.structs import replace

from prepcli.data.errors import DataError, RecipeError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import Layout, SavedLayout
from prepcli.engine.dataset import Dataset, FittedJob, Job
from prepcli.engine.destinations import Destination, PartStream
from prepcli.engine.guard import OUTCOMES, count_outcomes
from prepcli.engine.output import Order, OutputSpec, Written, outputs_of
from prepcli.engine.plan import Plan, sole_source
from prepcli.engine.planner import Planner
from prepcli.engine.run import Tally
from prepcli.engine.saving import restore, saved_steps
from prepcli.engine.split_keys import SPLITS
from prepcli.engine.summary import Summary
from prepcli.engine.train_summary import column_summaries, train_shares
from prepcli.engine.transform import Stream, guard_for
from prepcli.io.source import Source
from prepcli.recipe.state import FORMAT, SavedState, TrainSummary
from prepcli.recipe.state_file import STATE_NAME, decode_state, encode_state


class FitSummary(Summary, kw_only=True):
    task: str | None = None
    split: str = "none"
    folds: list[dict[str, int]] = msgspec.field(default_factory=list)  # The rows of each fold's parts.


class FitRun:
    def __init__(
        self,
        data: Dataset,
        destination: Destination,
        supplied: Mapping[str, Source] | None = None,
        allow: Collection[str] = (),
    ) -> None:
        """`supplied` are the held-out parts that come as files of their own. `allow` is for those."""
        self._allow = allow
        self._data, self._destination, self._supplied = data, destination, supplied or {}
        self._stream = Stream(data.workspace, data.bad_value_log, data.loaded.rows)
        self._summary = FitSummary()
        self.first_rows: dict[str, int] = {}  # The number of each supplied part's first row.
        # For a report: a look at the main job's train rows, while they are still held.
        self.on_trained: Callable[[Dataset, FittedJob], None] | None = None

    def run(self, folds: int = 0) -> tuple[bytes, FitSummary]:
        """The main state is not delivered, so that the caller can put it in place last."""
        data, destination, summary = self._data, self._destination, self._summary
        if not self._supplied:
            data.bad_value_log.limit(data.loaded.rows)
        main, *others = data.divide(list(self._supplied), folds)
        summary.task, summary.left_out = data.division.task, data.division.left_out
        summary.split = (data.recipe.split and data.recipe.split.method) or "none"
        summary.note([*data.loaded.notes, *data.division.notes])
        held = [
            name for code, name in enumerate(SPLITS) if name in self._supplied or (main.parts == code).any()
        ]
        parts = [*held, *(job.prefix + name for job in others for name in SPLITS[:2])]
        files = destination.expect(parts, [job.prefix for job in others])
        state = self.fit(main, held, files)
        rejected = len(data.bad_value_log.rows())
        for job in others:
            own = [name.removeprefix(job.prefix) for name in files if name.startswith(job.prefix)]
            try:
                content = self.fit(job, SPLITS[:2], [name for name in own if name != STATE_NAME])
            except (DataError, RecipeError) as error:  # The main fit passed, so say what is different.
                error.message = f"in {job.prefix.rstrip('/')}: {error.message}"
                raise
            destination.state(job.prefix, content)
        if data.bad_value_log.policy.action == "reject":
            self._count_rejected(rejected)
        data.bad_value_log.limit(self._stream.rows)
        summary.rows_read = self._stream.rows
        summary.note([*self._stream.notes, *data.workspace.notes])
        return state, summary

    def fit(self, job: Job, names: Sequence[str], files: Sequence[str] = ()) -> bytes:
        """Learn, deliver the job's parts of these names, train first, and give its state."""
        data, format, folder = self._data, self._destination.format, self._destination.folder(job.prefix)
        planner, fitter, _ = trained = data.fit(job, format)
        state, written = self._state(planner.plan, list(files), folder), {name: Written() for name in names}
        supplied = {} if job.prefix else self._supplied

        @cache
        def restored() -> Plan:
            """The other parts get only what a later `apply` will have."""
            saved = decode_state(msgspec.json.encode(state), STATE_NAME)
            return restore(saved, STATE_NAME, folder, data.recipe.opened)

        @cache
        def held_out() -> OutputSpec:
            return outputs_of(restored(), restored().names.every(), format)

        def order_of(name: str) -> Order:
            if name == "train":
                return Order.of(trained.spec(format), fitter.partitions, data.workspace, written[name])
            return Order.of(
                held_out(), data.cut(job.parts == SPLITS.index(name)), data.workspace, written[name]
            )

        parts = PartStream(
            [name for name in names if name not in supplied], order_of, data.workspace, data.bad_value_log
        )
        self._destination.table(job.prefix + "train", *parts.table("train", job.prefix + "train"))
        written["train"].tally.add(fitter.tally)
        if self.on_trained and not job.prefix:
            self.on_trained(data, trained)
        fitter.close()
        whole = replace(state, train=self._train_summary(trained, written["train"]))
        plan = restored()  # Even with no other part: a state that cannot be opened must not be written.
        for name in names[1:]:
            if source := supplied.get(name):
                self.first_rows[name] = self._stream.rows
                (origin,) = self._stream.origins(plan, [source])
                self._stream.guard = guard_for(plan, whole.train, self._allow)
                table = self._stream.applied(plan, [(source, origin)], format, written[name])
                self._destination.table(name, *table)
                self._summary.note(self._stream.warnings(plan))
            else:
                self._destination.table(job.prefix + name, *parts.table(name, job.prefix + name))
                if not job.prefix:
                    self._warn_of_split(plan, whole.train, name, written[name])
        if job.prefix:
            self._summary.folds.append({name: part.rows for name, part in written.items()})
        else:
            self._describe(planner, whole, written)
        return encode_state(whole)

    def _warn_of_split(self, plan: Plan, train: TrainSummary, name: str, written: Written) -> None:
        """It comes from the same files as train, so a difference is one in the data and stops nothing."""
        guard = guard_for(plan, train, OUTCOMES)
        guard.add(name, f"the {name} set", written.rows, count_outcomes(guard.step_nodes, written.tally))
        self._summary.note(guard.finish())

    def _count_rejected(self, rejected: int) -> None:
        """A row that only a fold could not take has its place in the main parts, so it is not left out."""
        if rejected:
            self._summary.left_out["rejected"] = rejected
        if more := len(self._data.bad_value_log.rows()) - rejected:
            text = f"{counted(more, 'row was', 'rows were')} rejected in folds alone, not in the main parts"
            self._summary.note([Note(text)])

    def _state(self, plan: Plan, tables: list[str], folder: str) -> SavedState:
        """All but the summary of train, which is known once train has been written."""
        recipe = self._data.recipe
        return SavedState(
            format=FORMAT,
            roles=recipe.roles,
            task=plan.task,
            split=recipe.split,
            read=SavedLayout(
                # The decimal mark is saved with each column.
                **{
                    name: getattr(recipe.read, name) for name in Layout.__struct_fields__ if name != "decimal"
                },
                fit_code_page=next(filter(None, (source.code_page for source in self._data.sources)), None),
            ),
            write=recipe.write,
            inputs={column.name: column.schema for column in plan.inputs},
            steps=saved_steps(plan, folder),
            outputs={column.name: column.kind for column in plan.names.every()},
            train=TrainSummary(rows=0, gaps={}),
            tables=tables,
        )

    def _train_summary(self, trained: FittedJob, train: Written) -> TrainSummary:
        data, plan, gaps = self._data, trained.planner.plan, train.tally.input_gaps()
        size, found = column_summaries(data, trained, train.tally.ranges)
        return TrainSummary(
            rows=int(np.count_nonzero(trained.rows)),
            gaps={c.name: gaps[c.slot] for c in plan.inputs if gaps.get(c.slot)},
            shares=train_shares(data, trained, train.tally),
            sample=size,
            columns=msgspec.Raw(msgspec.json.encode(found)),
        )

    def _describe(self, planner: Planner, state: SavedState, written: dict[str, Written]) -> None:
        summary, plan = self._summary, planner.plan
        summary.rows = {name: part.rows for name, part in written.items()}
        summary.describe_columns(
            plan, state.outputs, sum((part.gaps for part in written.values()), Counter())
        )
        # The other steps of `prepare` run again in each part, and are counted there.
        counts = self._data.division.tally.counts
        before = Tally(
            Counter({key: count for key, count in counts.items() if not plan.step_nodes[key[0]].made})
        )
        summary.describe_changes(
            plan, {"all": before, **{name: part.tally for name, part in written.items()}}
        )
        summary.describe_new_gaps(
            plan, state, [part.tally for name, part in written.items() if name != "train"]
        )
        for name in summary.targets:
            if gaps := written["train"].gaps[name]:
                text = f"steps left {counted(gaps, 'train row')} with no value for the target {quoted(name)}"
                summary.note([Note(f"{text}; `drop_missing` after them would drop those", warning=True)])
            for part in list(written)[1:]:
                if gaps := written[part].gaps[name]:
                    text = f"the target {quoted(name)} has no value in {counted(gaps, f'{part} row')}"
                    summary.note([Note(text, warning=True)])
        for target in plan.role("target"):
            summary.note(sole_source(plan.graph, plan.inputs, target, plan.names.every()))
        summary.note(
            [*planner.notes, *(note for node in plan.step_nodes for note in node.fit_task.context.notes)]
        )
