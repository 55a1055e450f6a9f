"""The options that reshape any source: `rename`, `clean_names`, `fill_down` and `unpivot`, in order."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, did_you_mean, listed, quoted
from prepcli.data.schema import match_names, pattern_matcher, snake_case
from prepcli.data.settings import FileLayout, Unpivot, is_inherited
from prepcli.data.values.decimal_mark import FileMarks, MarkCounts
from prepcli.data.values.text import as_text
from prepcli.io.source import NO_NUMBERS, Block, Numbers, OrderedMap, Source, T


def reshaped(source: Source, layout: FileLayout) -> Source:
    """The source as the layout's options reshape it."""
    if layout.rename or layout.clean_names or layout.fill_down or layout.unpivot:
        return ReshapedSource(source, layout)
    return source


def columns_to_infer(source: Source) -> set[str]:
    """The columns of a typed source that were converted to text. Their types are inferred, as in CSV."""
    found: set[str] = getattr(source, "converted_to_text", set)()
    return found


class _Shape(NamedTuple):
    """What becomes of a block. It holds no source, so it can go to a cluster's worker."""

    kept: Mapping[str, str]  # The original name of each column that is not unpivoted, by its new name.
    stacked: Mapping[str, str]  # The same for those that are.
    unpivot: Unpivot | None

    def narrowed(self, columns: Collection[str]) -> "_Shape":
        wanted = set(columns)
        return self._replace(kept={new: old for new, old in self.kept.items() if new in wanted})

    def originals(self) -> list[str]:
        return [*self.kept.values(), *self.stacked.values()]

    def of(self, block: Block) -> Block:
        cells = {new: block.cells[old] for new, old in self.kept.items()}
        if self.unpivot is None:
            return Block(cells, block.lines)
        size, width = len(block.lines), len(self.stacked)
        rows, places = np.repeat(np.arange(size), width), np.tile(np.arange(width), size)
        repeated = pl.Series(rows, dtype=pl.get_index_type())
        long = {name: column.series().gather(repeated) for name, column in cells.items()}
        long[self.unpivot.names_to] = pl.Series(list(self.stacked)).gather(places)
        values = _of_one_type({new: block.cells[old].series() for new, old in self.stacked.items()})
        long[self.unpivot.values_to] = pl.concat(values, rechunk=True).gather(places * size + rows)
        return Block.of(long, block.lines[rows])


class ReshapedSource:
    """Another source, with other names or rows. Its lines are still those of the input."""

    def __init__(self, original: Source, layout: FileLayout) -> None:
        self.original = original
        names = _new_names(original, layout)
        self._filled = [names[name] for name in _selected(layout.fill_down, names, "fill_down", original)]
        unpivot = layout.unpivot if layout.unpivot and layout.unpivot.columns else None
        # New data for a state may be long already.
        if unpivot and is_inherited(layout, "unpivot") and {unpivot.names_to, unpivot.values_to} <= {*names}:
            unpivot = None
        stacked = _selected(unpivot.columns if unpivot else None, names, "unpivot", original)
        self._shape = _Shape(names, {name: names.pop(name) for name in stacked}, unpivot)
        self.columns = [*names, *([unpivot.names_to, unpivot.values_to] if unpivot else [])]
        self.unnamed = {new for new, old in names.items() if new == old and old in original.unnamed}
        if unpivot and (twice := _repeated(self.columns)):
            raise DataError(
                f"`unpivot` would make two columns {quoted(twice)}",
                at=original.name,
                hint="choose another `names_to` or `values_to`",
            )

    def __getattr__(self, name: str) -> Any:
        """Its name, notes, progress and so on are the original's."""
        return getattr(self.original, name)

    @property
    def unchanged(self) -> dict[str, str] | None:
        """The original name of each column that has its original values; None if the rows differ."""
        if self._shape.unpivot:
            return None
        return {new: old for new, old in self._shape.kept.items() if old not in self._filled}

    @cached_property
    def marks(self) -> FileMarks:
        return self.original.marks._replace(counts=self._mark_counts)

    def _mark_counts(self) -> dict[str, MarkCounts]:
        counts, shape = self.original.marks.counts(), self._shape
        found = {new: counts[old] for new, old in shape.kept.items() if old in counts}
        if shape.unpivot and (each := [counts[old] for old in shape.stacked.values() if old in counts]):
            found[shape.unpivot.values_to] = MarkCounts(*map(sum, zip(*each, strict=True)))
        return found

    def converted_to_text(self) -> set[str]:
        shape, theirs = self._shape, columns_to_infer(self.original)
        found = {new for new, old in shape.kept.items() if old in theirs}
        if shape.unpivot and self.original.typed:
            stacked = list(shape.stacked.values())
            cells = self.original.sample(stacked).cells
            found.add(shape.unpivot.names_to)
            if len(_types(cells[old] for old in stacked)) > 1 or not theirs.isdisjoint(stacked):
                found.add(shape.unpivot.values_to)
        return found

    def sample(self, columns: Collection[str] | None = None) -> Block:
        shape = self._shape if columns is None else self._shape.narrowed(columns)
        (block,) = _filled_down([self.original.sample(shape.originals())], self._filled)
        if shape.unpivot:  # As many cells as it has now would be far more rows than a sample needs.
            rows = max(len(block.lines) // len(shape.stacked), 20)
            block = Block.of({n: c.series().head(rows) for n, c in block.cells.items()}, block.lines[:rows])
        return shape.of(block)

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        shape = self._shape.narrowed(columns)
        task = partial(_reshape_and_work, shape, work)
        parsed = {
            old: numbers[new] for new, old in shape.kept.items() if new in numbers and old not in self._filled
        }
        if not self._filled:
            return self.original.read(task, run, shape.originals(), parsed)
        # A block needs the last values of the one before it, so they are filled in order, between two maps.
        blocks = self.original.read(_as_it_is, run, shape.originals(), parsed)
        return run(task, _filled_down(blocks, self._filled))


def _reshape_and_work(shape: _Shape, work: Callable[[Block], T], block: Block) -> T:
    return work(shape.of(block))


def _as_it_is(block: Block) -> Block:
    return block


def _filled_down(blocks: Iterable[Block], names: Collection[str]) -> Iterator[Block]:
    above: dict[str, pl.Series] = {}
    for block in blocks:
        cells = dict(block.cells)
        for name in cells.keys() & names:
            values = cells[name].series()
            if values.dtype == pl.String:
                values = values.set(values.str.strip_chars() == "", None)
            elif values.dtype.is_float():
                values = values.fill_nan(None)
            both = pl.concat(_of_one_type({f"above {name}": above.get(name, values.head(0)), name: values}))
            both = both.fill_null(strategy="forward")
            cells[name], above[name] = ColumnData.of(both.tail(len(values))), both.tail(1)
        yield Block(cells, block.lines)


def _types(columns: Iterable[pl.Series | ColumnData]) -> set[pl.DataType]:
    return {column.dtype for column in columns if column.dtype != pl.Null}


def _of_one_type(columns: Mapping[str, pl.Series]) -> list[pl.Series]:
    """Columns of several types become text, which loses nothing."""
    types, found = _types(columns.values()), []
    for name, column in columns.items():
        try:
            found.append(as_text(column) if len(types) > 1 else column.cast(next(iter(types), pl.Null)))
        except DataError:
            text = f"column {quoted(name)} has {column.dtype} values, which cannot share a column with others"
            raise DataError(text) from None
    return found


def _new_names(source: Source, layout: FileLayout) -> dict[str, str]:
    """The source's name for each column, by its name after `rename` and `clean_names`."""
    rename = layout.rename or {}
    found = match_names({*rename, *rename.values()}, source.columns)
    changes = {found[old]: new for old, new in rename.items() if old in found}
    names = [changes.get(name, name) for name in source.columns]
    if twice := _repeated(names):
        raise DataError(
            f"`rename` would make two columns {quoted(twice)}",
            at=source.name,
            hint="rename the other one too",
        )
    if layout.clean_names:
        names = _cleaned(names, source)
    for old, new in () if is_inherited(layout, "rename") else rename.items():
        if old not in found and new not in found and new not in names:  # A file may have the new name.
            raise _no_column("rename", old, source.columns, source)
    return dict(zip(names, source.columns, strict=True))


def _cleaned(names: Sequence[str], source: Source) -> list[str]:
    """Names that become alike are numbered alphabetically, so that the order of the columns cannot matter."""
    cleaned = {name: snake_case(name) or name for name in names}
    counts, numbers = Counter(cleaned.values()), Counter[str]()
    alike = sorted(name for name, new in cleaned.items() if counts[new] > 1 and name != new)
    for name in alike:
        stem = cleaned[name]
        while cleaned[name] in counts:
            numbers[stem] += 1
            cleaned[name] = f"{stem}_{numbers[stem] + (stem in cleaned)}"
    if alike:
        changes = listed(f"{quoted(name)} is {cleaned[name]}" for name in alike)
        source.notes.append(Note(f"{source.name}: `clean_names` numbered names that became alike: {changes}"))
    return list(cleaned.values())


def _selected(parts: Sequence[str] | None, names: Collection[str], option: str, source: Source) -> list[str]:
    """The columns that names and patterns select, in the table's order. Negations alone start from all."""
    if not parts:
        return []

    def matching(term: str) -> list[str]:
        found = [*match_names([term], names).values()] or list(filter(pattern_matcher(term), names))
        if not found:
            raise _no_column(option, term, names, source)
        return found

    terms = [
        term
        for part in parts
        for term in ([part] if part in names or part[1:] in names else map(str.strip, part.split(",")))
        if term
    ]
    negations = [term for term in terms if term.startswith("-") and term not in names]
    wanted = {name for term in terms if term not in negations for name in matching(term)}
    unwanted = {name for term in negations for name in matching(term[1:].strip())}
    chosen = (wanted or set(names) - source.unnamed) - unwanted
    if not chosen:
        raise DataError(f"`{option}` selects no column", at=source.name)
    return [name for name in names if name in chosen]


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _no_column(option: str, name: str, names: Collection[str], source: Source) -> DataError:
    hint = did_you_mean(name, names) or f"its columns are {listed(map(quoted, names))}"
    return DataError(f"`{option}`: {source.name} has no column {quoted(name)}", hint=hint)
