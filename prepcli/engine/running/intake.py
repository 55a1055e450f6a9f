"""From a file's columns and blocks to a plan's slots and stored blocks."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import polars as pl

from prepcli.core.columns import Column, Slot
from prepcli.core.errors import DataError
from prepcli.core.held import Held
from prepcli.core.matching import match_names
from prepcli.core.values.decimal_marks import marks_after_fit
from prepcli.core.words import Note, did_you_mean, listed, quoted
from prepcli.engine.resources.store import Store, Stored
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.partitions import LINE, Block, Origin
from prepcli.files import source as files


def locate(
    source: files.Source, inputs: Sequence[Column], needed: Collection[str], notes: list[Note], whole: bool
) -> Origin:
    """Where a file's columns go. With `whole`, those that have no slot are kept too, for rejected rows."""
    slots = {column.name: column.slot for column in inputs}
    matches = match_names(slots, source.columns)
    taken = set(matches.values())
    extra = [name for name in source.columns if name not in taken]
    if absent := [name for name in needed if name not in matches]:
        raise DataError(
            f"{source.name} has no column {listed(map(quoted, absent))}",
            hint=did_you_mean(absent[0], extra) or f"its columns are {listed(map(quoted, source.columns))}",
        )
    if named := [name for name in extra if name not in source.unnamed]:
        notes.append(
            Note(f"{source.name}: ignored {listed(map(quoted, named))}, which the recipe was not fitted on")
        )
    slot_of = {theirs: slots[ours] for ours, theirs in matches.items()}
    if whole:
        slot_of |= {name: LINE - 1 - index for index, name in enumerate(extra)}
    columns = {slot_of[name]: name for name in source.columns if name in slot_of}
    meanings = {matches[column.name]: column.meaning for column in inputs if column.name in matches}
    marks = {slot_of[name]: mark for name, mark in marks_after_fit(source.marks, meanings).items()}
    return Origin(source.name, "line" if source.format == "csv" else "row", columns, marks)


def read_blocks(source: files.Source, origin: Origin, workspace: Workspace, first: int) -> Iterator[Block]:
    for stored, size in source.read(
        partial(_store, origin, workspace.store), workspace.map, origin.columns.values(), origin.typed()
    ):
        workspace.progress(f"reading {source.name}", source.progress)
        yield Block(stored, origin, first, size)
        first += size


def slotted(origin: Origin, block: files.Block) -> dict[Slot, Held]:
    """The columns lose their names here, because many Series methods would read `^x$` as a pattern."""
    cells = ((slot, block.cells[name]) for slot, name in origin.columns.items())
    return {
        LINE: pl.Series(block.lines),
        **{slot: each.alias("") if isinstance(each, pl.Series) else each for slot, each in cells},
    }


def _store(origin: Origin, store: Store, block: files.Block) -> tuple[Stored, int]:
    return store.put(slotted(origin, block)), len(block.lines)
