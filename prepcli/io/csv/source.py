"""A CSV file as a source of blocks: cut in order, parsed anywhere, and checked as a whole in order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial, reduce

from prepcli.data.errors import DataError
from prepcli.data.messages import Note
from prepcli.data.settings import FileLayout, Format, is_inherited
from prepcli.data.values.decimal_mark import FileMarks, MarkCounts, count_marks
from prepcli.io.csv.dialect import detect_dialect
from prepcli.io.csv.layout import NO_SEPARATOR, CsvLayout
from prepcli.io.csv.parser import Typed
from prepcli.io.csv.pieces import ScanSummary, parse_piece
from prepcli.io.csv.records import Piece, TextBuffer, cut
from prepcli.io.csv.rewrite import Dialect, rewritten
from prepcli.io.csv.rows import CellProfile
from prepcli.io.csv.sniff import sniff
from prepcli.io.csv.totals import Sums, add_sums, at_both_ends
from prepcli.io.decoding import Decoder
from prepcli.io.inputs import Input
from prepcli.io.source import NO_NUMBERS, Block, FileChunks, Numbers, OrderedMap, T

SAMPLE_BYTES = 2**20


class CsvSource:
    def __init__(self, file: Input, options: FileLayout, like: "CsvSource | None" = None) -> None:
        self.name = file.name
        self.output_format: Format = "csv"
        self.typed = False
        self.notes: list[Note] = []
        self.progress: float | None = None if file.is_pipe else 0.0
        self._file = file
        self._options = options
        self._mark_counts: dict[str, MarkCounts] | None = None
        self._decoder = Decoder(self.name, options, self.notes)
        self._dialect: Dialect | None = None
        with ExitStack() as stack:
            text = stack.enter_context(self._text())
            self._dialect, options = detect_dialect(text, options, self.notes)
            if self._dialect:
                stack.close()
                text = stack.enter_context(self._text())
            self._layout: CsvLayout = sniff(text, options, self.notes, like._layout if like else None)
            if text.ended:  # A small file need not be read again for these.
                self.marks = self._marks_in(text)
        self.columns = self._layout.columns
        self.unnamed = self._layout.unnamed
        self.blank_rows = 0

    @cached_property
    def marks(self) -> FileMarks:
        """Computed on first use, so that opening a file stays cheap."""
        with self._text() as text:
            return self._marks_in(text)

    def _marks_in(self, text: TextBuffer) -> FileMarks:
        separator = self._layout.separator
        if self._options.decimal:
            return FileMarks(separator, self._options.decimal)
        piece = next(cut(text, self._layout, SAMPLE_BYTES))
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

    def limit_memory(self, max_bytes: int) -> None:
        """It holds little but its blocks."""

    def sample(self, columns: Collection[str] | None = None) -> Block:
        with self._text() as text:
            piece = next(cut(text, self._layout, SAMPLE_BYTES))
        return parse_piece(self._layout, range(len(self.columns)), piece, {})[0]

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        layout, chosen = self._layout, set(columns)
        wanted = [at for at, name in enumerate(self.columns) if name in chosen]
        typed = {at: numbers[self.columns[at]] for at in wanted if self.columns[at] in numbers}
        total = ScanSummary()

        def results(pieces: Iterable[Piece | DataError], summed: Sequence[int]) -> Iterator[T]:
            for result, summary in run(partial(_parse_and_work, work, layout, wanted, typed, summed), pieces):
                self.progress = summary.progress
                total.add(summary, layout)
                yield result

        # A pipe cannot be read again, so the sums that identify a totals row are kept during the first read.
        yield from results(self._feed(), _summed_columns(layout) if self._file.is_pipe else [])
        if total.pending:
            piece, summed = total.pending
            sums = total.sums if self._file.is_pipe else self._sums(summed, run)
            yield from results([piece._replace(earlier=sums)], [])
        self.notes.extend(note for note in total.all_notes(self.name) if note not in self.notes)
        self.blank_rows = 0 if layout.options.blank_rows else total.separator_rows

    def _feed(self) -> Iterable[Piece | DataError]:
        return self._pieces() if self._file.is_pipe else FileChunks(self._pieces, [self._file.path])

    def _sums(self, columns: Sequence[int], run: OrderedMap) -> Sums:
        """The sums of some columns, from a second read. Only a file that may end in totals needs them."""
        found = run(partial(_parse_and_work, len, self._layout, [], {}, columns), self._feed())
        return reduce(add_sums, (summary.sums for _, summary in found))

    def _pieces(self) -> Iterator[Piece | DataError]:
        """Yields the pieces, and then any error in cutting them.

        Cutting runs ahead of parsing. Yielding its error keeps errors in file order, whatever the number of
        cores.
        """
        try:
            with self._text(final=True) as text:
                for piece in cut(text, self._layout):
                    yield piece._replace(
                        progress=self._file.progress, notes=[*self.notes] if piece.last else []
                    )
        except DataError as error:
            yield error

    @contextmanager
    def _text(self, *, final: bool = False) -> Iterator[TextBuffer]:
        with closing(self._file.chunks(final=final)) as chunks:
            decoded = self._decoder.to_utf8(chunks)
            yield TextBuffer(rewritten(decoded, self._dialect) if self._dialect else decoded, self.name)


def _summed_columns(layout: CsvLayout) -> list[int]:
    options = layout.options
    if options.totals == "keep" or (
        options.skip_footer is not None and not is_inherited(options, "skip_footer")
    ):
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
    piece: Piece | DataError,
) -> tuple[T, ScanSummary]:
    if isinstance(piece, DataError):
        raise piece
    block, summary = parse_piece(layout, wanted, piece, typed, summed)
    return work(block), summary
