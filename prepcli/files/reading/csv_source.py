"""A CSV file as a source of blocks: cut in order, parsed anywhere, and checked as a whole in order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from prepcli.core.errors import DataError
from prepcli.core.settings import Format, Layout
from prepcli.core.words import Note, counted
from prepcli.files.reading.cutter import Piece, Text, cut
from prepcli.files.reading.decoding import Decoder
from prepcli.files.reading.head import read_head
from prepcli.files.reading.inputs import Input
from prepcli.files.reading.marks import file_marks
from prepcli.files.reading.pieces import Facts, Typed, check_short_rows, parse_piece
from prepcli.files.reading.plan import Plan
from prepcli.files.source import NO_NUMBERS, Block, Feed, Marks, Numbers, OrderedMap, T

SAMPLE_BYTES = 2**20


class CsvSource:
    def __init__(self, file: Input, layout: Layout, like: "CsvSource | None" = None) -> None:
        self.name = file.name
        self.format: Format = "csv"
        self.notes: list[Note] = []
        self.progress: float | None = None if file.is_pipe else 0.0
        self._file = file
        self._decimal = layout.decimal
        self._decoder = Decoder(self.name, layout, self.notes)
        with self._text() as text:
            self._plan: Plan = read_head(text, layout, self.notes, like._plan if like else None)
        self.columns = self._plan.columns
        self.unnamed = self._plan.unnamed
        self.separator: str | None = self._plan.separator
        self.blank_rows = 0

    @cached_property
    def marks(self) -> Marks:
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
        if self._file.is_pipe:
            _ = self.marks  # While the first rows are still there.
        chosen = set(columns)
        wanted = [at for at, name in enumerate(self.columns) if name in chosen]
        typed = {
            at: numbers[name] for at, name in enumerate(self.columns) if name in numbers and name in chosen
        }
        tally = _Tally(self._plan)
        pieces = self._pieces() if self._file.is_pipe else Feed(self._pieces, [self._file.path])
        for result, facts, progress in run(partial(_parse_and_work, work, self._plan, wanted, typed), pieces):
            self.progress = progress
            tally.add(facts)
            yield result
        self.notes.extend(note for note in tally.notes() if note not in self.notes)
        self.blank_rows = tally.blank_rows

    def _pieces(self) -> Iterator["_Cut | DataError"]:
        """The cutter runs ahead, so its error takes its turn: the one told must not depend on the cores."""
        try:
            with self._text(final=True) as text:
                for piece in cut(text, self._plan):
                    yield _Cut(piece, self._file.progress, list(self.notes) if piece.last else [])
        except DataError as error:
            yield error

    @contextmanager
    def _text(self, *, final: bool = False) -> Iterator[Text]:
        with closing(self._file.chunks(final=final)) as chunks:
            yield Text(self._decoder.to_utf8(chunks), self.name)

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


def _parse_and_work(
    work: Callable[[Block], T], plan: Plan, wanted: Sequence[int], typed: Typed, item: _Cut | DataError
) -> tuple[T, Facts, float | None]:
    if isinstance(item, DataError):
        raise item
    block, facts = parse_piece(plan, wanted, item.piece, typed)
    return work(block), facts._replace(notes=item.notes + facts.notes), item.progress


class _Tally:
    """Folds the facts of the pieces, in order."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sum = Facts(0, 0, 0, {}, 0, [])

    def add(self, facts: Facts) -> None:
        self._sum = Facts(
            blank_rows=self._sum.blank_rows + facts.blank_rows,
            separator_rows=self._sum.separator_rows + facts.separator_rows,
            short_rows=self._sum.short_rows + facts.short_rows,
            first_short=facts.first_short | self._sum.first_short,
            reach=max(self._sum.reach, facts.reach),
            notes=self._sum.notes + facts.notes,
        )
        check_short_rows(self._plan, self._sum.first_short, self._sum.reach)

    @property
    def blank_rows(self) -> int:
        return 0 if self._plan.blank_rows else self._sum.separator_rows

    def notes(self) -> Iterator[Note]:
        name, facts = self._plan.name, self._sum
        if facts.blank_rows:
            yield Note(f"{name}: skipped {counted(facts.blank_rows, 'blank row')}")
        if facts.short_rows:
            first = min(facts.first_short.values())
            yield Note(
                f"{name}: filled {counted(facts.short_rows, 'short row')} with gaps, from line {first}"
            )
        yield from facts.notes
