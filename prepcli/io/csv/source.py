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
from prepcli.io.csv.pieces import ScanSummary, Typed, parse_piece
from prepcli.io.csv.records import Piece, TextBuffer, cut
from prepcli.io.csv.scan import QUOTE_STAND_IN
from prepcli.io.csv.sniff import sniff
from prepcli.io.csv.totals import Sums, add_sums, at_both_ends
from prepcli.io.decoding import Decoder
from prepcli.io.inputs import Input
from prepcli.io.source import NO_NUMBERS, Block, FileChunks, Numbers, OrderedMap, T

SAMPLE_BYTES = 2**20


class CsvSource:
    def __init__(self, file: Input, options: Layout, like: "CsvSource | None" = None) -> None:
        self.name = file.name
        self.output_format: Format = "csv"
        self.typed = False
        self.notes: list[Note] = []
        self.progress: float | None = None if file.is_pipe else 0.0
        self._file = file
        self._decimal = options.decimal
        self._mark_counts: dict[str, MarkCounts] | None = None
        self._has_no_quoting = options.quote == "none"
        self._decoder = Decoder(self.name, options, self.notes)
        with self._text() as text:
            self._layout: CsvLayout = sniff(text, options, self.notes, like._layout if like else None)
        self.columns = self._layout.columns
        self.unnamed = self._layout.unnamed
        self.blank_rows = 0

    @cached_property
    def marks(self) -> FileMarks:
        """Computed on first use, so that opening a file stays cheap."""
        separator = self._layout.separator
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
        return parse_piece(self._layout, range(len(self.columns)), self._first_piece())[0]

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
        total = ScanSummary()
        # A pipe cannot be read again, so the sums that identify a totals row are kept during the first read.
        summed = _summed_columns(self._layout) if self._file.is_pipe else []
        parse = partial(_parse_and_work, work, self._layout, wanted, typed, summed)
        for result, summary, progress in run(parse, self._feed()):
            self.progress = progress
            total.add(summary, self._layout)
            yield result
        if pending := total.pending:
            footer, piece, last_line = pending
            sums = total.sums if self._file.is_pipe else self._sums(footer.columns, run)
            notes: list[Note] = []
            piece = piece._replace(end=first_skipped(footer, sums, self._layout, last_line, notes))
            for result, summary, _ in run(parse, [_Task(piece, self.progress, notes)]):
                total.add(summary, self._layout)
                if piece.end != piece.line:
                    yield result
        self.notes.extend(note for note in total.all_notes(self.name) if note not in self.notes)
        self.blank_rows = 0 if self._layout.blank_rows else total.separator_rows

    def _feed(self) -> Iterable["_Task | DataError"]:
        return self._pieces() if self._file.is_pipe else FileChunks(self._pieces, [self._file.path])

    def _sums(self, columns: Sequence[int], run: OrderedMap) -> Sums:
        """The sums of some columns, from a second read. Only a file that may end in totals needs them."""
        found = run(partial(_parse_and_work, len, self._layout, [], {}, columns), self._feed())
        return reduce(add_sums, (summary.sums for _, summary, _ in found))

    def _pieces(self) -> Iterator["_Task | DataError"]:
        """Yields the pieces, and then any error in cutting them.

        Cutting runs ahead of parsing. Yielding its error keeps errors in file order, whatever the number of
        cores.
        """
        try:
            with self._text(final=True) as text:
                for piece in cut(text, self._layout):
                    yield _Task(piece, self._file.progress, list(self.notes) if piece.last else [])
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
            return next(cut(text, self._layout, SAMPLE_BYTES))


class _Task(NamedTuple):
    """A piece to parse, with the progress and notes of the cutting, which may run on another machine."""

    piece: Piece
    progress: float | None
    notes: list[Note]


def _summed_columns(layout: CsvLayout) -> list[int]:
    if layout.totals == "keep" or (layout.skip_footer is not None and not layout.inherits_footer):
        return []
    profile = CellProfile(layout.first_rows)
    first_and_last = at_both_ends(range(len(layout.columns)), 200)
    return at_both_ends(
        at for at in first_and_last if profile.column(at).cell_type in ("number", "year", "missing")
    )


def _parse_and_work(
    work: Callable[[Block], T],
    layout: CsvLayout,
    wanted: Sequence[int],
    typed: Typed,
    summed: Sequence[int],
    item: _Task | DataError,
) -> tuple[T, ScanSummary, float | None]:
    if isinstance(item, DataError):
        raise item
    block, summary = parse_piece(layout, wanted, item.piece, typed, summed)
    summary.notes[:0] = item.notes
    return work(block), summary, item.progress
