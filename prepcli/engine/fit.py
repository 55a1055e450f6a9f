"""`fit`, from the split on: fits on each train set, and writes the splits and their state."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

import msgspec
from msgspec.structs import replace

from prepcli.data.batch import Event
from prepcli.data.errors import DataError, RecipeError, raise_mistakes
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import FileLayout, SavedLayout
from prepcli.engine.dataset import Dataset, Job
from prepcli.engine.expectations import Failure, InputChecks
from prepcli.engine.guard import Guard, count_outcomes, raise_or_warn
from prepcli.engine.output import EncodedBatch, OutputCounts, OutputTable, output_spec, transform_and_encode
from prepcli.engine.plan import Plan
from prepcli.engine.saving import restore, saved_steps
from prepcli.engine.sinks import EncodedRows, FitFolder, TableSink
from prepcli.engine.summary import FitSummary
from prepcli.engine.train_sample import TrainSample, train_sample
from prepcli.engine.train_summary import train_summary
from prepcli.engine.transform import ApplyRun
from prepcli.io.source import Source
from prepcli.recipe.expect import OUTCOMES, Expect
from prepcli.recipe.state import FORMAT, SavedState, TrainSummary
from prepcli.recipe.state_file import STATE_NAME, decode_state, digest_of, encode_state
from prepcli.split.methods import SPLITS


class FitRun:
    """One run of `fit`: the main fit, and one for each fold."""

    def __init__(
        self,
        data: Dataset,
        sink: TableSink,
        folder: FitFolder | None = None,
        supplied: Mapping[str, Source] | None = None,
        allow: Collection[str] = (),
        sample_train: bool = False,
    ) -> None:
        """Without a `folder`, tables are named "test" or "fold-1/train", and states go to `fold_states`.

        `supplied` are the validation and test sets that have files of their own. `allow` is as in `apply`.
        """
        self._data, self._sink, self.folder = data, sink, folder
        self._supplied, self._allow, self._sample_train = supplied or {}, allow, sample_train
        self._summary = FitSummary(rows_read=data.loaded.rows)
        self._expect = replace(data.recipe.expect, newest={})  # Train is old by nature.
        self._failures: list[Failure] = []
        self._reported: set[int] = set()  # The steps whose unseen categories a guard has warned of.
        self._earlier = [data.loaded.blocks]  # The history of the next supplied set.
        self.first_rows: dict[str, int] = {}  # The number of each supplied set's first row.
        self.fold_states: dict[str, bytes] = {}  # By prefix.
        self.plan: Plan | None = None  # The main fit's, as soon as its steps are fitted.
        self.train_sample: TrainSample | None = None  # With `sample_train`, for a report.

    def run(self, folds: int = 0) -> tuple[bytes, FitSummary]:
        """Returns the main state unwritten, so that the caller can put it in place last."""
        data, folder, summary = self._data, self.folder, self._summary
        if not self._supplied:
            data.bad_value_log.check_max_bad(data.loaded.rows)
        raise_mistakes(data.recipe.expect_mistakes(data.loaded.schemas))
        main, *others = data.make_jobs(list(self._supplied), folds)
        if self._expect != Expect():
            checks = InputChecks(self._expect, data.workspace).use(data.split.plan)
            checks.add_table(data.loaded.blocks, data.cut(data.split.splittable))
            self._failures = checks.failures
            if not self._expect.limits():  # Else they wait, so that all are named together.
                raise_or_warn([], self._failures, self._allow)
        summary.task, summary.left_out = data.split.task, data.split.left_out
        summary.split = (data.recipe.split and data.recipe.split.method) or "none"
        summary.note([*data.loaded.notes, *data.split.notes])
        splits = [
            n for code, n in enumerate(SPLITS) if n in self._supplied or (main.assignment == code).any()
        ]
        tables = [*splits, *(job.prefix + name for job in others for name in SPLITS[:2])]
        files = folder.reserve(tables, [job.prefix for job in others]) if folder else []
        if folder:  # In the order that they are written, fold by fold.
            order = {job.prefix: number for number, job in enumerate(others, 1)}
            written = sorted(files, key=lambda name: order.get(name.partition("/")[0] + "/", 0))
            summary.files = [str(folder.path / name) for name in written]
        state = self.fit(main, splits, files)
        rejected = len(data.bad_value_log.rows())
        for job in others:
            own = [name.removeprefix(job.prefix) for name in files if name.startswith(job.prefix)]
            try:
                content = self.fit(job, SPLITS[:2], [name for name in own if name != STATE_NAME])
            except (DataError, RecipeError) as error:  # The main fit passed, so say what is different.
                error.message = f"in {job.prefix.rstrip('/')}: {error.message}"
                raise
            if folder:
                folder.write_state(job.prefix, content)
            else:
                self.fold_states[job.prefix] = content
        if data.bad_value_log.policy.action == "reject":
            self._count_rejected(rejected)
        data.bad_value_log.check_max_bad(summary.rows_read)
        return state, summary

    def fit(self, job: Job, splits: Sequence[str], files: Sequence[str] = ()) -> bytes:
        """Fit on the job's train rows, write its `splits`, and return its state, which lists `files`."""
        data, sink, is_main = self._data, self._sink, not job.prefix
        folder = str(self.folder.path / job.prefix) if self.folder else "."
        fitted = data.fit(job, sink.format)
        self.plan = self.plan or fitted.plan
        state = self._state(fitted.plan, list(files), folder)
        written = {name: OutputCounts() for name in splits}
        supplied = self._supplied if is_main else {}

        @cache
        def restored() -> Plan:
            """Validation and test get only what a later `apply` will have: the plan that the state gives."""
            saved = decode_state(msgspec.json.encode(state), STATE_NAME)
            return restore(saved, STATE_NAME, folder, data.recipe.opened)

        @cache
        def finished() -> tuple[SavedState, bytes]:
            """The whole state, once train has been transformed."""
            written["train"].tally.add(fitted.fitter.tally)
            if self._sample_train and is_main:
                self.train_sample = train_sample(data, fitted)
            fitted.fitter.close()
            whole = replace(state, train=train_summary(data, fitted, written["train"].tally))
            return whole, encode_state(whole)

        def tables() -> Iterator[OutputTable]:
            yield OutputTable("train", fitted.spec(sink), fitted.fitter.partitions, written["train"])
            spec = None
            for name in (name for name in splits[1:] if name not in supplied):
                spec = spec or output_spec(restored(), sink.columns(restored().outputs), sink.format)
                yield OutputTable(name, spec, data.cut(job.assignment == SPLITS.index(name)), written[name])

        def pieces() -> Iterator[EncodedRows]:
            """The state is finished after train's last batch, while threads work on the held-out rows."""
            left = sum(len(partition) or 1 for partition in fitted.fitter.partitions)
            for each in transform_and_encode(tables(), sink.encode, data.workspace, data.bad_value_log):
                yield self._piece(job.prefix, each)
                if not (left := left - (len(each.partition) or 1)):
                    sink.set_state_digest(digest_of(finished()[1]))

        sink.write(pieces())
        whole, content = finished()
        plan = restored()  # Even with train alone: a state that cannot be opened must not be written.
        if is_main:
            self._check_data(plan, [each for name, each in written.items() if name not in supplied])
            self._describe(fitted.plan, whole, written, self._check_held_out(plan, whole, written))
        else:
            self._summary.folds.append({name: each.rows for name, each in written.items()})
        return content

    def _check_data(self, plan: Plan, splits: Sequence[OutputCounts]) -> None:
        """The expectations hold for all the rows that were split, taken together."""
        guard = Guard(plan, None, self._allow, self._expect)
        for own in splits if self._expect.limits() else ():
            guard.add("", "the data", own.rows, count_outcomes(plan.feature_nodes, own.tally))
        self._summary.note(raise_or_warn(guard.violations(), self._failures, self._allow))

    def _check_held_out(self, plan: Plan, state: SavedState, written: dict[str, OutputCounts]) -> Guard:
        """Write the supplied sets, and judge each held-out set. Returns a guard that has counted them all."""
        together = Guard(plan, state.train, OUTCOMES, state.expect)
        for name in list(written)[1:]:
            if is_supplied := name in self._supplied:
                checks = InputChecks(replace(self._expect, rows=None), self._data.workspace).use(plan)
                guard = Guard(plan, state.train, self._allow, state.expect, checks)
                written[name] = self._write_supplied(name, guard)
            rows, outcomes = written[name].rows, count_outcomes(plan.feature_nodes, written[name].tally)
            together.add("", "", rows, outcomes)
            if not is_supplied:  # It is from the same files as train, so a difference is only a warning.
                guard = Guard(plan, state.train, OUTCOMES, state.expect)
                guard.add(name, f"the {name} set", rows, outcomes, written[name].tally.unseen)
                self._summary.note(guard.finish())
            self._reported |= guard.steps_with_examples()
        return together

    def _piece(self, prefix: str, batch: EncodedBatch) -> EncodedRows:
        table = batch.table
        share = table.written.rows / max(sum(map(len, table.partitions)), 1)
        self._data.workspace.progress(f"writing {prefix}{table.name}", share)
        return self._sink_name(prefix + table.name), table.spec.names, batch.data

    def _sink_name(self, table: str) -> str:
        return self.folder.table_path(table) if self.folder else table

    def _write_supplied(self, name: str, guard: Guard) -> OutputCounts:
        """Transform a validation or test file, as `apply` would."""
        data, summary = self._data, self._summary
        self.first_rows[name] = summary.rows_read
        apply_run = ApplyRun(guard.plan, data.workspace, data.bad_value_log, guard, summary.rows_read)
        files = [apply_run.match_columns(self._supplied[name])]
        if guard.plan.history_nodes:
            apply_run.read_history(files, self._earlier)
            self._earlier += apply_run.blocks.values()
        apply_run.write_one_table(files, self._sink, self._sink_name(name))
        summary.rows_read = apply_run.rows
        summary.note([*apply_run.check_guard(), *apply_run.notes])
        return apply_run.written

    def _count_rejected(self, rejected: int) -> None:
        """A row that only a fold could not take has its place in the main splits, so it is not left out."""
        if rejected:
            self._summary.left_out["rejected"] = rejected
        if more := len(self._data.bad_value_log.rows()) - rejected:
            text = f"{counted(more, 'row was', 'rows were')} rejected in folds alone, not in the main splits"
            self._summary.note([Note(text)])

    def _state(self, plan: Plan, tables: list[str], folder: str) -> SavedState:
        """The state, but for the summary of train, which is known once train has been written."""
        recipe = self._data.recipe
        return SavedState(
            format=FORMAT,
            roles=recipe.roles,
            task=plan.task,
            split=recipe.split,
            read=SavedLayout(
                # The decimal mark is saved with each column.
                **{
                    name: getattr(recipe.read, name)
                    for name in FileLayout.__struct_fields__
                    if name != "decimal"
                },
                fit_code_page=next(filter(None, (source.code_page for source in self._data.sources)), None),
            ),
            write=recipe.write,
            expect=None if recipe.expect == Expect() else recipe.expect,
            inputs={column.name: column.schema for column in plan.inputs},
            steps=saved_steps(plan, folder),
            outputs={column.name: column.kind for column in plan.outputs},
            train=TrainSummary(rows=0, gaps={}),
            tables=tables,
        )

    def _describe(
        self, plan: Plan, state: SavedState, written: dict[str, OutputCounts], held_out: Guard
    ) -> None:
        summary = self._summary
        summary.rows = {name: each.rows for name, each in written.items()}
        summary.describe_columns(
            self._sink.columns(plan.outputs), sum((w.missing for w in written.values()), Counter())
        )
        summary.describe_zeroed(sum((w.zeroed for w in written.values()), Counter()))
        tallies = {name: each.tally for name, each in written.items()}
        before_split = {"all": self._data.dropped_before_split(plan)}
        summary.describe_changes(plan, before_split | tallies, held_out, self._reported)
        summary.describe_new_missing(plan, state, [tallies[name] for name in tallies if name != "train"])
        for target in summary.targets:
            for name, each in written.items():
                if count := each.missing[target]:
                    rows = counted(count, f"{name} row")
                    text = (
                        f"steps left {rows} with no value for the target {quoted(target)}; "
                        "`drop_missing` after them would drop those"
                        if name == "train"
                        else f"the target {quoted(target)} has no value in {rows}"
                    )
                    summary.note([Note(text, warning=True)])
        summary.note(_target_from_one_feature(plan))
        summary.note(_history_never_found(plan, written["train"]))
        summary.note(_outside_kept_layout(plan, written["train"]) if self._data.recipe.kept_plan else ())
        summary.note([*plan.notes, *(n for node in plan.step_nodes for n in node.fit_task.context.notes)])


def _target_from_one_feature(plan: Plan) -> Iterator[Note]:
    """Warn if `prepare` made the target from one input alone, and a feature is made from that too."""
    for target in plan.role("target"):
        sources = plan.graph.upstream([target.slot])[1]
        if len(sources) == 1 and target.slot not in sources:
            reached, name = plan.graph.downstream(sources), quoted(plan.inputs[min(sources)].name)
            if any(column.slot in reached for column in plan.features):
                text = f"the target is made from {name} alone, which is also a feature; `drop` it"
                yield Note(text, warning=True)


def _outside_kept_layout(plan: Plan, train: OutputCounts) -> Iterator[Note]:
    for node in plan.step_nodes:
        if node.fit_task.earlier is not None and (count := train.tally.counts[node.number, Event.UNSEEN]):
            text = (
                f"{counted(count, 'train row has', 'train rows have')} a category of "
                f"{quoted(node.context.column.name)} that the kept layout lacks, which {node.step.name} "
                "treats as unseen"
            )
            yield Note(text, warning=True)


def _history_never_found(plan: Plan, train: OutputCounts) -> Iterator[Note]:
    for node in plan.step_nodes:
        if (
            node.step.traits.needs_times
            and 1 < train.rows == train.tally.counts[node.number, Event.UNMATCHED]
        ):
            name = quoted(node.outputs[0].name)
            text = f"{node.step.name} finds no earlier value for any train row, in {name}"
            yield Note(f"{text}; check its keys and its period (m is minutes)", warning=True)
