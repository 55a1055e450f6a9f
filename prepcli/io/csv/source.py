"""A CSV file as a source of blocks: cut in order, parsed anywhere, and checked as a whole in order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial, reduce
from typing import NamedTuple

from prepcli.data.errors import DataError
from prepcli.data.messages import Note
from prepcli.data.settings import Format, Layout
from prepcli.data.values.decimal_mark import FileMarks, MarkCounts, count_marks
from prepcli.io.csv.footers import first_skipped
from prepcli.io.csv.header_detection import CellProfile
from prepcli.io.csv.layout import NO_SEPARATOR, CsvLayout
from prepcli.io.csv.pieces import Facts, Typed, parse_piece
from prepcli.io.csv.records import Piece, TextBuffer, cut
from prepcli.io.csv.scan import QUOTE_STAND_IN
from prepcli.io.csv.sniff import read_head
from prepcli.io.csv.totals import Sums, add_sums, at_most_some
from prepcli.io.decoding import Decoder
from prepcli.io.inputs import Input
from prepcli.io.source import NO_NUMBERS, Block, Feed, Numbers, OrderedMap, T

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
        self._mark_counts: dict[str, MarkCounts] | None = None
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
        separator = self._plan.separator
        if self._decimal:
            return FileMarks(separator, self._decimal)
        piece = self._first_piece()
        if separator == NO_SEPARATOR and b'"' in piece.data:
            separator = ","  # A writer quotes a lone number only because its separator is the comma.
        has_commas = (b'"' if separator == "," else b",") in piece.data
        return FileMarks(separator, None, has_commas, piece.last, self._count_marks)

    def _count_marks(self) -> dict[str, MarkCounts]:
        """Counts the decimal marks in the first rows, once. Most files never need that."""
        if self._mark_counts is None:
            self._mark_counts = count_marks(self.sample().series())
        return self._mark_counts

    @property
    def code_page(self) -> str | None:
        return self._decoder.code_page

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return parse_piece(self._plan, range(len(self.columns)), self._first_piece())[0]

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
        tally = Facts()
        # A pipe cannot be read again, so the sums that tell a totals row are kept as it goes by.
        summed = _summed_columns(self._plan) if self._file.is_pipe else []
        parse = partial(_parse_and_work, work, self._plan, wanted, typed, summed)
        for result, facts, progress in run(parse, self._feed()):
            self.progress = progress
            tally.add(facts, self._plan)
            yield result
        if undecided := tally.undecided:
            footer, piece, last_line = undecided
            sums = tally.sums if self._file.is_pipe else self._sums(footer.columns, run)
            notes: list[Note] = []
            piece = piece._replace(end=first_skipped(footer, sums, self._plan, last_line, notes))
            for result, facts, _ in run(parse, [_Cut(piece, self.progress, notes)]):
                tally.add(facts, self._plan)
                if piece.end != piece.line:
                    yield result
        self.notes.extend(note for note in tally.all_notes(self.name) if note not in self.notes)
        self.blank_rows = 0 if self._plan.blank_rows else tally.separator_rows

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
    facts.notes[:0] = item.notes
    return work(block), facts, item.progress
