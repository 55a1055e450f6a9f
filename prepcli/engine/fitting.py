"""`fit`, from end to end: read, split, learn from train, and write each part."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from prepcli.core.arrays import Mask
from prepcli.core.errors import DataError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Format, Layout
from prepcli.core.state import FORMAT, State, TrainSummary
from prepcli.core.words import Note
from prepcli.engine.applying import Stream
from prepcli.engine.bad_values import Ledger
from prepcli.engine.budget import SPLIT_BYTES_PER_ROW
from prepcli.engine.crossing import Crossing, inner_folds, outer_folds
from prepcli.engine.delivery import Delivery
from prepcli.engine.dividing import Divider
from prepcli.engine.loading import load, meanings_in_train
from prepcli.engine.partitions import Partition, cut
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.rendering import Encode, Recipient, Written, outputs_of, render
from prepcli.engine.saving import restore, saved_steps
from prepcli.engine.split_keys import PARTS
from prepcli.engine.splitting.parts import TRAIN
from prepcli.engine.summary import Summary
from prepcli.engine.training import Trainer
from prepcli.engine.workspace import Workspace
from prepcli.files.source import Source
from prepcli.files.states import STATE_NAME, decode_state, encode_state


@dataclass(frozen=True)
class Request:
    folder: str
    format: Format
    supplied: Mapping[str, Source]  # Held-out parts that come as files of their own.
    folds: int = 0
    state_only: bool = False
    rejects: str | None = None


class FitSummary(Summary, kw_only=True):
    task: str | None = None
    split: str = "none"
    folds: list[dict[str, int]] = msgspec.field(default_factory=list)  # The rows of each fold's parts.


class _Job(NamedTuple):
    """One fit: the main one, or a fold's."""

    prefix: str
    parts: NDArray[np.uint8]
    crossings: dict[int, Crossing]


class Fitting:
    def __init__(
        self, recipe: Recipe, request: Request, workspace: Workspace, ledger: Ledger, delivery: Delivery
    ) -> None:
        self._recipe, self._request = recipe, request
        self._workspace, self._ledger, self._delivery = workspace, ledger, delivery
        self._seed = recipe.split.seed if recipe.split else 0
        self._summary = FitSummary()
        self._tables: list[str] = []

    def run(self, sources: Sequence[Source], reserve: Callable[[list[str]], None]) -> FitSummary:
        """`reserve` is told the files that will be written as soon as they are known, so that it can refuse."""
        request, ledger, summary = self._request, self._ledger, self._summary
        self._loaded = loaded = load(
            self._recipe, sources, self._workspace, as_it_came=request.rejects is not None
        )
        if not request.supplied:
            ledger.limit(loaded.rows)
        self._stream = Stream(self._workspace, ledger, loaded.rows)
        jobs = self._divide()
        held = [
            name
            for code, name in enumerate(PARTS)
            if name in request.supplied or (jobs[0].parts == code).any()
        ]
        self._tables = [self._table_name("", name) for name in held if not request.state_only]
        for job in jobs[1:]:
            self._tables += [
                self._table_name(job.prefix, name) for name in PARTS[:2] if not request.state_only
            ]
            self._tables.append(job.prefix + STATE_NAME)
        reserve(self._tables)
        state = self._fit(jobs[0], held)
        for job in jobs[1:]:
            self._delivery.content(self._path(job.prefix + STATE_NAME), self._fit(job, PARTS[:2]))
        ledger.limit(self._stream.rows)
        self._delivery.rejects(
            request.rejects, ledger, [*sources, *request.supplied.values()], in_order=False
        )
        self._delivery.content(self._path(STATE_NAME), state)
        summary.rows_read, summary.files = self._stream.rows, self._delivery.files
        summary.note([*self._stream.notes, *self._workspace.notes])
        summary.describe_bad_values(ledger, request.rejects)
        return summary

    def _divide(self) -> list[_Job]:
        request, summary, seed = self._request, self._summary, self._seed
        counts = {count for step in self._recipe.steps() if (count := step.cross_folds)}
        self._workspace.store.make_room(self._loaded.rows * SPLIT_BYTES_PER_ROW)
        divider = Divider(self._recipe, self._loaded, self._workspace, self._ledger)
        division = divider.divide(list(request.supplied), needs_folds=bool(counts or request.folds))
        self._task, self._binary, self._prepared = division.task, division.binary, division.tally
        summary.task, summary.left_out = division.task, division.left_out
        summary.split = (self._recipe.split and self._recipe.split.method) or "none"
        summary.note([*self._loaded.notes, *division.notes])
        every = [division.parts, *(outer_folds(division, request.folds, seed) if request.folds else [])]
        return [
            _Job(
                f"fold-{number}/" if number else "",
                parts,
                inner_folds(division, parts == TRAIN, counts, seed),
            )
            for number, parts in enumerate(every)
        ]

    def _fit(self, job: _Job, names: Sequence[str]) -> bytes:
        """Learn, write the job's tables, and give its state."""
        format = self._request.format
        planner, trainer = self._learn(job)
        plan, written = planner.plan, {name: Written() for name in names}
        recipient = outputs_of(plan, plan.names.every(), format, training=True, ready=trainer.stored)
        self._write(job, "train", recipient, trainer.partitions, written["train"])
        written["train"].tally.add(trainer.tally)
        trainer.close()
        own = [self._table_name("", name) for name in names if not self._request.state_only]
        folder, tables = self._path(job.prefix), own if job.prefix else self._tables
        content = encode_state(self._state(plan, written["train"], tables, folder))

        # From here on, only what a later `apply` will have.
        state = decode_state(content, STATE_NAME)
        restored = restore(state, STATE_NAME, folder)
        for name in names[1:]:
            if not job.prefix and (source := self._request.supplied.get(name)):
                files = list(zip([source], self._stream.origins(restored, [source]), strict=True))
                columns, pieces = self._stream.applied(restored, files, format, written[name])
                self._delivery.table(self._table_path(job, name), format, columns, pieces)
            else:
                recipient = outputs_of(restored, restored.names.every(), format)
                self._write(job, name, recipient, self._cut(job.parts == PARTS.index(name)), written[name])
        self._describe(job, planner, state, written)
        return content

    def _learn(self, job: _Job) -> tuple[Planner, Trainer]:
        """A row that is rejected on the way has been learned from, so learning starts again without it."""
        recipe, ledger, rows = self._recipe, self._ledger, job.parts == TRAIN
        rejecting = ledger.policy.action == "reject"
        while True:
            if rejecting:
                bad = ledger.rows()
                rows[bad[bad < len(rows)]] = False
            if not rows.any():
                raise DataError("every train row has a bad value")
            partitions = [
                replace(
                    partition,
                    folds={count: each.codes[partition.rows()] for count, each in job.crossings.items()},
                )
                for partition in self._cut(rows)
            ]
            folds = {count: crossing.folds for count, crossing in job.crossings.items()}
            by_columns = {name for step in recipe.steps() if (name := step.grouped_by)}
            trainer = Trainer(partitions, self._workspace, ledger, self._seed, folds, by_columns=by_columns)
            plan = Plan(
                meanings_in_train(self._loaded, partitions, self._workspace),
                recipe.roles,
                trainer,
                self._loaded.table,
            )
            plan.task, plan.binary = self._task, self._binary
            planner = Planner(recipe, plan)
            planner.prepare()
            planner.rest()
            if not rejecting:
                return planner, trainer
            recipient = outputs_of(
                plan, plan.names.every(), self._request.format, training=True, ready=trainer.stored
            )
            self._write(job, None, recipient, trainer.partitions, Written())
            if len(ledger.rows()) == len(bad):
                return planner, trainer
            trainer.close()

    def _cut(self, rows: Mask) -> list[Partition]:
        return cut(self._loaded.blocks, rows, self._workspace.partition_rows(self._loaded.width))

    def _write(
        self, job: _Job, name: str | None, recipient: Recipient, partitions: list[Partition], written: Written
    ) -> None:
        total = max(sum(map(len, partitions)), 1)

        def pieces(encode: Encode) -> Iterator[Any]:
            for _, piece in render(recipient, partitions, encode, self._workspace, self._ledger, written):
                self._workspace.progress(
                    f"writing {job.prefix}{name}" if name else "checking", written.rows / total
                )
                yield piece

        self._delivery.table(
            name and self._table_path(job, name), self._request.format, recipient.names, pieces
        )

    def _state(self, plan: Plan, train: Written, tables: list[str], folder: str) -> State:
        recipe, gaps = self._recipe, train.tally.input_gaps()
        return State(
            format=FORMAT,
            roles=recipe.roles,
            task=self._task,
            split=recipe.split,
            read=Layout(**{name: getattr(recipe.read, name) for name in Layout.__struct_fields__}),
            write=recipe.write,
            inputs={column.name: column.meaning for column in plan.inputs},
            steps=saved_steps(plan, folder),
            outputs={column.name: column.kind for column in plan.names.every()},
            train=TrainSummary(
                rows=train.rows, gaps={c.name: gaps[c.slot] for c in plan.inputs if gaps.get(c.slot)}
            ),
            tables=tables,
        )

    def _describe(self, job: _Job, planner: Planner, state: State, written: dict[str, Written]) -> None:
        summary, plan, rows = self._summary, planner.plan, {name: part.rows for name, part in written.items()}
        if job.prefix:
            summary.folds.append(rows)
            return
        summary.rows = rows
        summary.describe_columns(
            plan, state.outputs, sum((part.gaps for part in written.values()), Counter())
        )
        # The other steps of `prepare` run again in each part, and are counted there.
        counts = self._prepared.counts
        self._prepared.counts = Counter(
            {key: count for key, count in counts.items() if not plan.uses[key[0]].made}
        )
        summary.describe_changes(
            plan, {"all": self._prepared, **{name: part.tally for name, part in written.items()}}
        )
        summary.describe_new_gaps(
            plan, state, [part.tally for name, part in written.items() if name != "train"]
        )
        summary.note([*planner.notes, *_gathered(plan)])

    def _table_name(self, prefix: str, part: str) -> str:
        return f"{prefix}{part}.{self._request.format}"

    def _table_path(self, job: _Job, part: str) -> str | None:
        return None if self._request.state_only else self._path(self._table_name(job.prefix, part))

    def _path(self, name: str) -> str:
        return str(PurePath(self._request.folder, name))


def _gathered(plan: Plan) -> list[Note]:
    return [note for use in plan.uses for note in use.lesson.context.notes]
