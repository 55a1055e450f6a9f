"""Reads the data for `fit`: checks the recipe on a sample, then reads each file once and infers its types."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from prepcli.data.column_blocks import null_counts
from prepcli.data.column_data import (
    ColumnData,
    DictionaryEncoded,
    FloatData,
    RowSelection,
)
from prepcli.data.errors import DataError, raise_mistakes
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.schema import Column, ColumnSchema, Slot
from prepcli.data.settings import ColumnType, Output
from prepcli.data.values.decimal_mark import Inferred, infer_marks
from prepcli.data.values.numbers import are_exact
from prepcli.data.values.read_as import AS_CATEGORIES, ReadAs
from prepcli.data.values.text import as_text
from prepcli.data.values.type_inference import (
    TypeCounts,
    count_native_types,
    count_parsed_types,
    count_types,
    equal_as_numbers,
    fractions_in,
    with_offsets,
)
from prepcli.engine.draft import Draft
from prepcli.engine.names import DeclaredTypes
from prepcli.engine.partitions import FileColumns, Partition, StoredBlock, merge_small_blocks
from prepcli.engine.schemas import infer_schemas
from prepcli.engine.side_tables import SideTables
from prepcli.engine.store import Store, Stored
from prepcli.engine.transform import by_slot, match_input_columns
from prepcli.engine.workspace import Workspace
from prepcli.io import source as files
from prepcli.io.absent_keys import with_shared_keys
from prepcli.io.reshape import columns_to_infer
from prepcli.recipe.model import Recipe

_SAMPLE_CELLS = 50_000
_FEW_ROWS, _MOST_WAITING = 5000, 200  # Of a block that is counted with others, and how many such blocks wait.


class Loaded(Struct):
    """A table that has been read into the store, with the types of its columns."""

    blocks: list[StoredBlock] = field(default_factory=list)
    type_counts: dict[str, TypeCounts] = field(default_factory=dict)
    schemas: dict[str, ColumnSchema] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    named_markers: dict[str, set[str]] = field(default_factory=dict)
    width: int = 0  # See `Draft.width`.
    unused: Collection[str] = ()  # See `Draft.unused`.

    @property
    def rows(self) -> int:
        return self.blocks[-1].first + self.blocks[-1].size if self.blocks else 0

    @property
    def table(self) -> str:
        return self.blocks[0].origin.name


class _TypeCounting(NamedTuple):
    declared: dict[Slot, ColumnSchema]
    parsed: Collection[Slot] = ()  # Parquet text that steps read as dates or numbers.
    as_categories: Collection[Slot] = ()  # Numbers whose values steps use as categories.
    to_encode: Collection[Slot] = ()  # Typed text that steps use as categories. It is encoded just once.
    as_values: Collection[Slot] = ()  # Only their values are wanted, so they are read once.
    untyped: Collection[Slot] = ()  # Columns of a frame that became text. They are inferred as in CSV.


def load(
    recipe: Recipe,
    sources: Sequence[files.Source],
    workspace: Workspace,
    keep_text: bool,
    cleaning: Output | None = None,
) -> Loaded:
    """With `keep_text`, the text of every value is kept, as rejected rows need.

    `cleaning` is the format that `clean` will write. Such a table may have no rows.
    """
    sources = with_shared_keys(sources)
    first, names = sources[0], list(sources[0].columns)
    if recipe.kept_plan:  # The file's own order and extra columns must not show in the output.
        names = [column.name for column in recipe.kept_plan.inputs]
    SideTables(recipe.read, recipe.opened).use(workspace)
    slots = {name: slot for slot, name in enumerate(names)}
    named = [name for name in names if name not in first.unnamed]
    notes: list[Note] = []
    declared = DeclaredTypes(recipe, dict.fromkeys(names, "other"), first.name)
    untyped = columns_to_infer(first)
    counting = _TypeCounting(
        dict(enumerate(declared.schemas.values())), untyped={slots[name] for name in untyped if name in slots}
    )
    inputs = [Column(names[slot], schema, slot, ()) for slot, schema in counting.declared.items()]
    origins = [match_input_columns(source, inputs, named, notes, keep_text) for source in sources]

    sample: dict[Slot, ColumnData] = {
        slot: ColumnData(cells.series().head(max(_SAMPLE_CELLS // len(names), 20)))
        for slot, cells in by_slot(origins[0], first.sample()).items()
    }
    sampled = dict(zip(names, _count_types(sample, origins[0], counting), strict=True))
    draft = infer_schemas(recipe, sampled, first.name, sampled=True)
    raise_mistakes(draft.mistakes)
    needs, reads = draft.needs, draft.direct_reads()
    numbers, ignored = _number_columns(needs, reads, declared.kinds, slots)
    marks = [_marks(*pair, numbers, ignored) for pair in zip(sources, origins, strict=True)]
    origins = [
        origin._replace(marks={slot: each.mark for slot, each in own.items() if each.mark != "point"})
        for origin, own in zip(origins, marks, strict=True)
    ]
    counting = counting._replace(
        parsed={slots[name] for name, own in needs.items() if not own.isdisjoint({"date", "number"})},
        to_encode={c.slot for c in draft.plan.inputs if reads[c.name] & AS_CATEGORIES},
        as_categories={
            column.slot
            for column in draft.plan.inputs
            if column.kind == "number" and column.slot not in numbers and reads[column.name] & AS_CATEGORIES
        },
    )
    can_reread = not keep_text and all(source.progress is not None for source in sources)
    to_typed = cleaning not in (None, "csv") and not first.typed
    as_values = {slots[name] for name in _only_values(draft, sampled, to_typed)} if can_reread else set()
    plain = {} if keep_text else _plain_numbers(draft, sampled)
    while True:
        typed = {slot: kind for slot, kind in plain.items() if slot in as_values or kind == "integers"}
        loaded = _read(
            sources,
            [origin._replace(numbers=typed) for origin in origins],
            counting._replace(as_values=as_values),
            names,
            workspace,
        )
        if not (loaded.rows or cleaning):
            raise DataError(f"{first.name} has a header but no rows")
        empty = [
            name
            for name in (() if recipe.kept_plan else first.unnamed)
            if not (loaded.type_counts[name].cells or loaded.type_counts[name].markers)
        ]
        type_counts = {name: found for name, found in loaded.type_counts.items() if name not in empty}
        draft = infer_schemas(recipe, type_counts, first.name, earlier=draft)
        raise_mistakes(draft.mistakes)
        sure = {
            slots[name]
            for name in _only_values(draft, type_counts, to_typed)
            if len(type_counts[name].currencies or ()) < 2
        }
        if as_values <= sure:
            break
        as_values &= sure  # The sample misled: the text of some column is needed after all.
        for block in loaded.blocks:
            workspace.store.free(block.stored)
    if empty:
        loaded.blocks = _renumbered(loaded.blocks, [slots[name] for name in type_counts], workspace.store)
        notes.append(Note(f"{first.name}: skipped {counted(len(empty), 'unnamed empty column')}"))
    loaded.type_counts, loaded.notes = (
        type_counts,
        [*(note for source in sources for note in source.notes), *notes],
    )
    loaded.width, loaded.named_markers, loaded.unused = draft.width(), draft.named_markers(), draft.unused()
    for column in draft.plan.inputs:
        slot, schema = slots[column.name], column.schema
        if column.kind == "number" and (cells := equal_as_numbers(type_counts[column.name])):
            raise _equal_as_numbers(column.name, cells, first.name)
        if column.kind == "number" or slot in numbers:
            shown = (
                (own[slot].saved, s.marks.separator)
                for own, s in zip(marks, sources, strict=True)
                if slot in own
            )
            decimal, separator = next((pair for pair in shown if pair[0]), (None, None))
            schema = replace(schema, decimal=decimal, separator=separator)
        loaded.schemas[column.name] = schema
    return loaded


def _number_columns(
    needs: Mapping[str, set[ReadAs]],
    reads: Mapping[str, set[ReadAs]],
    kinds: Mapping[str, ColumnType],
    slots: Mapping[str, Slot],
) -> tuple[set[Slot], set[Slot]]:
    """The columns that the recipe asks for as numbers, and those that it never reads as numbers."""
    numbers = {slots[name] for name in slots if kinds.get(name) == "number" or "number" in needs[name]}
    ignored = {slots[name] for name, kind in kinds.items() if kind != "number"}
    if any(reads.values()):  # A table that is only looked at has every column dropped.
        as_written = {"text", "words", "key", *AS_CATEGORIES}
        ignored |= {slots[name] for name, own in reads.items() if own <= as_written}
    return numbers, ignored - numbers


def _marks(
    source: files.Source, origin: FileColumns, numbers: set[Slot], ignored: set[Slot]
) -> dict[Slot, Inferred]:
    names = {name: slot for slot, name in origin.columns.items() if slot >= 0}
    chosen = ({name for name, slot in names.items() if slot in own} for own in (numbers, ignored))
    return {names[name]: each for name, each in infer_marks(source.marks, names, *chosen).items()}


def _equal_as_numbers(name: str, cells: Sequence[str], table: str) -> DataError:
    name, both = quoted(name), " and ".join(map(quoted, cells))
    return DataError(
        f"column {name} is used as categories, and {both} are the same number",
        at=table,
        hint=f"for two categories, add `read: {{types: {{{name}: text}}}}`; for one, give it the type number",
    )


def schemas_before_split(loaded: Loaded) -> dict[str, ColumnSchema]:
    """Before there is a train set, any one time zone will do to put times in order."""
    schemas = dict(loaded.schemas)
    for name, schema in loaded.schemas.items():
        if offsets := loaded.type_counts[name].offsets:
            schema = with_offsets(schema, offsets)
            schemas[name] = replace(schema, timezone=schema.timezone or "UTC")
    return schemas


def schemas_in_train(
    loaded: Loaded, train: Sequence[Partition] | None, workspace: Workspace
) -> dict[str, ColumnSchema]:
    """Train, or all rows if None, decides which markers are categories, and the UTC offset of times."""
    schemas, found = dict(loaded.schemas), dict(loaded.type_counts)
    names = list(schemas)
    undecided = [
        slot for slot, name in enumerate(names) if schemas[name].levels or len(found[name].offsets) > 1
    ]
    if undecided and train is not None and sum(map(len, train)) < loaded.rows:
        counting = _TypeCounting({slot: schemas[names[slot]] for slot in undecided}, parsed=undecided)
        found |= {names[slot]: TypeCounts() for slot in undecided}
        for parts in workspace.map(partial(_count_partition, counting), train):
            for slot, part in zip(undecided, parts, strict=True):
                found[names[slot]].add(part)
    return {
        name: with_offsets(
            _with_marker_categories(schema, found[name].markers, loaded.named_markers.get(name, set())),
            found[name].offsets,
        )
        for name, schema in schemas.items()
    }


def _with_marker_categories(schema: ColumnSchema, found: set[str], named: set[str]) -> ColumnSchema:
    if schema.type != "text" or not (schema.levels or named):
        return schema
    markers = () if schema.missing is None and named and found <= named else schema.missing
    return replace(schema, levels=tuple(sorted(found | named)), missing=markers)


def stores_every_cell(schema: ColumnSchema, counts: TypeCounts) -> bool:
    """Whether a column's inferred type can hold all of its cells."""
    if schema.type == "date":
        return counts.dates >= counts.cells
    return not (schema.words or schema.padded or (schema.exact and schema.stored == "float64"))


def _only_values(draft: Draft, counts: Mapping[str, TypeCounts], to_typed: bool) -> list[str]:
    """The columns whose text is not needed. `to_typed` says that none will be written to CSV."""
    reads = draft.direct_reads()
    for c in draft.plan.inputs if to_typed else ():
        if c.schema.stored in ("float64", "date", "time(us)") and stores_every_cell(c.schema, counts[c.name]):
            reads[c.name].discard("csv")
    return [
        c.name
        for c in draft.plan.inputs
        if c.kind in ("number", "date") and not c.schema.exact
        if reads[c.name] <= {c.kind, "remainder", "nanoseconds", "instant", "string", "key", *AS_CATEGORIES}
    ]


def _plain_numbers(draft: Draft, sampled: Mapping[str, TypeCounts]) -> dict[Slot, files.ParseAs]:
    """The columns that the parser itself may read, as the sample shows them."""
    reads, found = draft.direct_reads(), dict[Slot, files.ParseAs]()
    for column in draft.plan.inputs:
        seen, stored = sampled[column.name], column.schema.stored
        if not seen.numbers or seen.numbers < seen.cells or seen.markers or column.schema.missing:
            continue
        if stored in ("int64", "float64") and reads[column.name] <= {"number", "remainder", "key"}:
            found[column.slot] = "whole floats" if stored == "int64" else "floats"
        elif stored == "int64":
            found[column.slot] = "integers"
    return found


def _read(
    sources: Sequence[files.Source],
    origins: Sequence[FileColumns],
    counting: _TypeCounting,
    names: list[str],
    workspace: Workspace,
) -> Loaded:
    loaded, store = Loaded(type_counts={name: TypeCounts() for name in names}), workspace.store
    waiting: list[int] = []  # The blocks whose types are yet to be counted.

    def add(parts: Sequence[TypeCounts]) -> None:
        for found, part in zip(loaded.type_counts.values(), parts, strict=True):
            found.add(part)

    def count_waiting() -> None:
        partitions, places = merge_small_blocks([loaded.blocks[at] for at in waiting]), iter(waiting)
        for compacted, parts in workspace.map(partial(_take_together, counting, store), partitions):
            add(parts)
            for stored, at in zip(compacted, places, strict=False):
                store.free(loaded.blocks[at].stored)
                loaded.blocks[at] = loaded.blocks[at]._replace(stored=stored)
        waiting.clear()

    for source, origin in zip(sources, origins, strict=True):
        take = partial(_take, origin, counting, store, len(sources) > 1)
        workspace.budget_for_source(source, len(origin.columns))
        held = 0
        for stored, size, parts in source.read(take, workspace.map, origin.columns.values(), origin.parsed()):
            if parts is None:
                waiting.append(len(loaded.blocks))
                present = (slot in origin.columns for slot in counting.declared)
                parts = [TypeCounts(types={None} if is_there else set()) for is_there in present]
            add(parts)
            loaded.blocks.append(StoredBlock(stored, origin, loaded.rows, size, [p.types for p in parts]))
            held += stored.size
            if stored.path is None and source.progress:  # A table that will not fit goes to disk at once.
                store.reserve(int(held / source.progress) - held)
            workspace.progress(f"reading {source.name}", source.progress)
        if len(waiting) >= _MOST_WAITING:
            count_waiting()
    count_waiting()
    return loaded


def _take(
    origin: FileColumns, counting: _TypeCounting, store: Store, has_others: bool, block: files.Block
) -> tuple[Stored, int, list[TypeCounts] | None]:
    """A small CSV block among other files is not counted here, since counting has a cost for each call."""
    columns, rows = by_slot(origin, block), len(block.lines)
    may_wait = has_others and not origin.typed and rows < _FEW_ROWS
    if may_wait and all(isinstance(cells.dtype, pl.String) for cells in block.cells.values()):
        return store.put(columns), rows, None
    found = _count_types(columns, origin, counting)
    return store.put(columns), rows, found


def _take_together(
    counting: _TypeCounting, store: Store, partition: Partition
) -> tuple[list[Stored], list[TypeCounts]]:
    """Count the types in several blocks at once, and store each again, with its values where they will do."""
    texts = partition.data(partition.slices[0][0].stored.slots)
    columns = dict(texts)
    found = _count_types(columns, partition.origin, counting)
    # Each block would need a dictionary of its own.
    columns = {s: texts[s] if isinstance(own, DictionaryEncoded) else own for s, own in columns.items()}
    ends = accumulate((block.size for block, _ in partition.slices), initial=0)
    spans = [RowSelection(start, stop, None) for start, stop in pairwise(ends)]
    return [store.put({slot: own.take(rows) for slot, own in columns.items()}) for rows in spans], found


def _count_partition(counting: _TypeCounting, partition: Partition) -> list[TypeCounts]:
    return _count_types(partition.data(counting.declared), partition.origin, counting)


def _count_types(
    columns: dict[Slot, ColumnData], origin: FileColumns, counting: _TypeCounting
) -> list[TypeCounts]:
    """Count the types of the values, and replace columns by more compact `ColumnData` where possible."""
    found, alike, parsed = {}, defaultdict(list), []
    for slot, declared in counting.declared.items():
        if slot not in columns:
            found[slot] = TypeCounts()
        elif origin.typed and slot not in counting.untyped:
            if slot in counting.to_encode and columns[slot].dtype == pl.String:
                columns[slot] = columns[slot].encoded()
            found[slot] = count_native_types(columns[slot], declared, slot in counting.parsed)
            if slot in counting.as_values:
                columns[slot] = _as_floats(columns[slot])
        elif slot in origin.numbers and not isinstance(columns[slot].dtype, pl.String):
            parsed.append(slot)
        else:
            alike[declared, origin.marks.get(slot, "point")].append(slot)
    for slot, missing in zip(parsed, null_counts(map(columns.__getitem__, parsed)), strict=True):
        found[slot] = count_parsed_types(len(columns[slot]) - missing, whole=origin.numbers[slot] != "floats")
    for (declared, mark), slots in alike.items():
        results = count_types([as_text(columns[slot].series()) for slot in slots], declared, mark)
        for slot, (type_counts, compact) in zip(slots, results, strict=True):
            found[slot] = type_counts
            if slot in counting.as_categories and type_counts.integers < type_counts.numbers:
                type_counts.fractions = fractions_in(as_text(columns[slot].series()))
            if isinstance(compact, DictionaryEncoded) or (compact is not None and slot in counting.as_values):
                columns[slot] = compact
    return [found[slot] for slot in counting.declared]


def _as_floats(cells: ColumnData) -> ColumnData:
    """A typed column as a float array, if that loses nothing."""
    if cells.dtype not in (pl.Float64, pl.Int64):
        return cells
    values = cells.numbers()
    return FloatData(values) if are_exact(values) else cells


def _renumbered(blocks: Sequence[StoredBlock], kept: Sequence[Slot], store: Store) -> list[StoredBlock]:
    """The inputs must have the first slots, without holes."""
    moves = {old: new for new, old in enumerate(kept)}

    def moved(by_slot: Mapping[Slot, object]) -> dict:  # type: ignore[type-arg]
        return {moves.get(slot, slot): value for slot, value in by_slot.items() if slot < 0 or slot in moves}

    origins = {
        id(b.origin): b.origin._replace(
            columns=moved(b.origin.columns), marks=moved(b.origin.marks), numbers={}
        )
        for b in blocks
    }
    for block in blocks:
        store.free(block.stored, [slot for slot in block.stored.slots if slot >= 0 and slot not in moves])
        block.stored.renumber(moves)
    return [block._replace(origin=origins[id(block.origin)]) for block in blocks]
