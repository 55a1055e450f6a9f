"""A CSV file as a source of blocks: cut in order, parsed anywhere, and checked as a whole in order."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted
from prepcli.data.settings import Format, Layout
from prepcli.data.values.decimal_mark import DecimalMark, FileMarks, MarkCounts, count_marks
from prepcli.io.csv.footers import first_skipped
from prepcli.io.csv.header_detection import CellProfile
from prepcli.io.csv.layout import NO_SEPARATOR, CsvLayout
from prepcli.io.csv.pieces import Facts, Typed, Undecided, check_short_rows, parse_piece
from prepcli.io.csv.records import Piece, TextBuffer, cut
from prepcli.io.csv.scan import QUOTE_STAND_IN
from prepcli.io.csv.sniff import read_head
from prepcli.io.csv.totals import Sums, add_sums, at_most_some
from prepcli.io.decoding import Decoder
from prepcli.io.inputs import Input
from prepcli.io.source import NO_NUMBERS, Block, Feed, Numbers, OrderedMap, T


def file_marks(
    plan: CsvLayout,
    declared: DecimalMark | None,
    first_piece: Callable[[], Piece],
    parse: Callable[[Piece], Block],
) -> FileMarks:
    if declared:
        return FileMarks(plan.separator, declared)
    piece, separator = first_piece(), plan.separator
    if separator == NO_SEPARATOR and b'"' in piece.data:
        separator = ","  # A writer quotes a lone number only because its separator is the comma.
    has_commas = (b'"' if separator == "," else b",") in piece.data
    return FileMarks(separator, None, has_commas, piece.last, _Counts(first_piece, parse))


@dataclass
class _Counts:
    """Parses the first rows when first called. Most files never need that."""

    first_piece: Callable[[], Piece]
    parse: Callable[[Piece], Block]
    found: dict[str, MarkCounts] | None = None

    def __call__(self) -> dict[str, MarkCounts]:
        if self.found is None:
            self.found = count_marks(self.parse(self.first_piece()).series())
        return self.found


SAMPLE_BYTES = 2**20


class CsvSource:
    def __init__(self, file: Input, layout: Layout, like: "CsvSource | None" = None) -> None:
        self.name = file.name
        self.format: Format = "csv"
        self.typed = False
        self.notes: list[Note] = []
        self.progress: float | None = None if file.is_pipe else 0.0
        self._file = file
        self._decimal = layout.decimal
        self._has_no_quoting = layout.quote == "none"
        self._decoder = Decoder(self.name, layout, self.notes)
        with self._text() as text:
            self._plan: CsvLayout = read_head(text, layout, self.notes, like._plan if like else None)
        self.columns = self._plan.columns
        self.unnamed = self._plan.unnamed
        self.blank_rows = 0

    @cached_property
    def marks(self) -> FileMarks:
        """Worked out when first asked for, so that opening a file stays cheap."""
        return file_marks(self._plan, self._decimal, self._first_piece, self._parse_all)

    @property
    def code_page(self) -> str | None:
        return self._decoder.code_page

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return self._parse_all(self._first_piece())

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        chosen = set(columns)
        wanted = [at for at, name in enumerate(self.columns) if name in chosen]
        typed = {
            at: numbers[name] for at, name in enumerate(self.columns) if name in numbers and name in chosen
        }
        tally = _Tally(self._plan)
        # A pipe cannot be read again, so the sums that tell a totals row are kept as it goes by.
        summed = _summed_columns(self._plan) if self._file.is_pipe else []
        parse = partial(_parse_and_work, work, self._plan, wanted, typed, summed)
        for result, facts, progress in run(parse, self._feed()):
            self.progress = progress
            tally.add(facts)
            yield result
        if undecided := tally.undecided:
            footer, piece, last_line = undecided
            sums = tally.sums if self._file.is_pipe else self._sums(footer.columns, run)
            notes: list[Note] = []
            piece = piece._replace(end=first_skipped(footer, sums, self._plan, last_line, notes))
            for result, facts, _ in run(parse, [_Cut(piece, self.progress, notes)]):
                tally.add(facts)
                if piece.end != piece.line:
                    yield result
        self.notes.extend(note for note in tally.notes() if note not in self.notes)
        self.blank_rows = tally.blank_rows

    def _feed(self) -> Iterable["_Cut | DataError"]:
        return self._pieces() if self._file.is_pipe else Feed(self._pieces, [self._file.path])

    def _sums(self, columns: Sequence[int], run: OrderedMap) -> Sums:
        """Reads the file again. Only a file whose last rows may be totals needs that."""
        found = run(partial(_parse_and_work, len, self._plan, [], {}, columns), self._feed())
        return reduce(add_sums, (facts.sums for _, facts, _ in found))

    def _pieces(self) -> Iterator["_Cut | DataError"]:
        """The cutter runs ahead, so its error takes its turn: the one told must not depend on the cores."""
        try:
            with self._text(final=True) as text:
                for piece in cut(text, self._plan):
                    yield _Cut(piece, self._file.progress, list(self.notes) if piece.last else [])
        except DataError as error:
            yield error

    @contextmanager
    def _text(self, *, final: bool = False) -> Iterator[TextBuffer]:
        with closing(self._file.chunks(final=final)) as chunks:
            decoded = self._decoder.to_utf8(chunks)
            if self._has_no_quoting:
                decoded = (chunk.replace(b'"', QUOTE_STAND_IN.encode()) for chunk in decoded)
            yield TextBuffer(decoded, self.name)

    def _first_piece(self) -> Piece:
        with self._text() as text:
            return next(cut(text, self._plan, SAMPLE_BYTES))

    def _parse_all(self, piece: Piece) -> Block:
        return parse_piece(self._plan, range(len(self.columns)), piece)[0]


class _Cut(NamedTuple):
    """A piece, and what the cutter knows. It may be on another machine."""

    piece: Piece
    progress: float | None
    notes: list[Note]


def _summed_columns(plan: CsvLayout) -> list[int]:
    if plan.totals == "keep" or (plan.skip_footer is not None and not plan.inherits_footer):
        return []
    profile = CellProfile(plan.first_rows)
    first_and_last = at_most_some(range(len(plan.columns)), 200)
    return at_most_some(at for at in first_and_last if profile.column(at).shape in ("number", "year", "gap"))


def _parse_and_work(
    work: Callable[[Block], T],
    plan: CsvLayout,
    wanted: Sequence[int],
    typed: Typed,
    summed: Sequence[int],
    item: _Cut | DataError,
) -> tuple[T, Facts, float | None]:
    if isinstance(item, DataError):
        raise item
    block, facts = parse_piece(plan, wanted, item.piece, typed, summed)
    return work(block), facts._replace(notes=item.notes + facts.notes), item.progress


class _Tally:
    """Folds the facts of the pieces, in order."""

    def __init__(self, plan: CsvLayout) -> None:
        self._plan = plan
        self._sum = Facts(Counter(), 0, 0, {}, 0, [], {})

    def add(self, facts: Facts) -> None:
        self._sum = Facts(
            skipped=self._sum.skipped + facts.skipped,
            separator_rows=self._sum.separator_rows + facts.separator_rows,
            short_rows=self._sum.short_rows + facts.short_rows,
            first_short=facts.first_short | self._sum.first_short,
            reach=max(self._sum.reach, facts.reach),
            notes=self._sum.notes + facts.notes,
            sums=add_sums(self._sum.sums, facts.sums),
            undecided=facts.undecided,
        )
        check_short_rows(self._plan, self._sum.first_short, self._sum.reach)

    @property
    def blank_rows(self) -> int:
        return 0 if self._plan.blank_rows else self._sum.separator_rows

    @property
    def sums(self) -> Sums:
        return self._sum.sums

    @property
    def undecided(self) -> Undecided | None:
        return self._sum.undecided

    def notes(self) -> Iterator[Note]:
        name, facts = self._plan.name, self._sum
        for kind, count in sorted(facts.skipped.items()):
            yield Note(f"{name}: skipped {counted(count, kind)}")
        if facts.short_rows:
            first = min(facts.first_short.values())
            yield Note(
                f"{name}: filled {counted(facts.short_rows, 'short row')} with gaps, from line {first}"
            )
        yield from facts.notes
