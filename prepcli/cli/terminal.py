"""All printing. Output is a list of blocks, drawn by Rich on a terminal and as plain text anywhere else.

Every text is escaped here, so that no name or value can send a control code.
"""

import os
import re
import shutil
import sys
import textwrap
import threading
import time
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import NamedTuple, TextIO

import typer

from prepcli.data.errors import RecipeLocation

# Control characters, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MAX_WIDTH = 100
_WIDEST_CELL, _WIDEST_TERM, _SHORT_CELL = 32, 26, 12
_PROGRESS_DELAY = 0.3

force_plain = False  # Set for --quiet and --json.


class Paragraph(NamedTuple):
    text: str
    style: str = ""  # A Rich style: of the label if there is one, and else of the text.
    label: str = ""
    indent: int = 0
    hanging: int = 2
    wrap: bool = True  # If false, it stays on one line in a pipe, for logs.
    continued: str = ""  # Ends every line but the last, as a backslash does in a command.

    def wrapped(self, width: int) -> str:
        indent = " " * self.indent
        text = one_line(f"{self.label} {self.text}" if self.label else self.text)
        if not text.isascii():  # textwrap counts characters, so a wide one is padded to its two columns.
            text = "".join(each.ljust(text_width(each), "\0") for each in text)
        lines = textwrap.wrap(
            text,
            width if len(indent + text) <= width else width - len(self.continued),
            initial_indent=indent,
            subsequent_indent=indent + " " * self.hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return f"{self.continued}\n".join(lines).replace("\0", "")


class Grid(NamedTuple):
    """A table."""

    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()  # The columns that are aligned to the right.
    header: Sequence[str] = ()

    def lines(self) -> Iterator[str]:
        """For a pipe, a line for each row. One very long cell does not push the other rows' cells aside."""
        rows = [list(map(one_line, row)) for row in (self.header, *self.rows) if row]
        widths = [
            max((width for width in map(text_width, column) if width <= _WIDEST_CELL), default=0)
            for column in zip(*rows, strict=True)
        ]
        for row in rows:
            pads = (" " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True))
            cells = (pad + row[n] if n in self.right else row[n] + pad for n, pad in enumerate(pads))
            yield "  " + "  ".join(cells).rstrip()

    def fitted(self, screen: int) -> Iterator[list[tuple[str, str]]]:
        """For a terminal, each line as texts with their Rich styles.

        Text wraps at spaces. A word or figure that is wider than its column stays whole, and the rest of its
        row goes on the next line.
        """
        rows = [list(map(one_line, row)) for row in (self.header, *self.rows) if row]
        whole = [() if self.header and not number else self.right for number in range(len(rows))]
        widths, gap = self._widths(rows, whole, screen)
        starts = [2 + sum(widths[:n]) + gap * n for n in range(len(widths))]
        for number, row in enumerate(rows):
            cells = ([cell] if n in whole[number] else _folded(cell, widths[n]) for n, cell in enumerate(row))
            for parts in zip_longest(*cells, fillvalue=""):
                line: list[tuple[str, str]] = []
                end = 0
                for n, part in ((n, part) for n, part in enumerate(parts) if part.strip()):
                    size = text_width(part)
                    start = max(min(starts[n] + (widths[n] - size) * (n in self.right), screen - size), 2)
                    if start <= end:
                        yield line
                        line, end = [], 0
                    style = "cyan" if n == 0 else "dim" if part == "." else ""
                    line += (" " * (start - end), ""), (part, "bold" if self.header and not number else style)
                    end = start + size
                yield line

    def _widths(
        self, rows: list[list[str]], whole: list[Sequence[int]], screen: int
    ) -> tuple[list[int], int]:
        """The columns' widths and the gap between them. Room is taken where it cramps the fewest cells."""
        columns = list(zip(*rows, strict=True))
        widths = [min(max(map(text_width, column)), screen) for column in columns]
        if sum(widths) + 2 * len(widths) <= screen:
            return widths, 2

        def need(cell: str, n: int, number: int) -> int:
            if n in whole[number]:
                return text_width(cell)
            return max(
                *map(text_width, cell.split(" ")), min(text_width(cell), _SHORT_CELL) * (n not in self.right)
            )

        needs = [
            sorted(need(cell, n, number) for number, cell in enumerate(own)) for n, own in enumerate(columns)
        ]

        def cost(n: int) -> tuple[bool, bool, int, int]:
            cramped = len(rows) - bisect_left(needs[n], widths[n])
            return widths[n] <= 1, cramped > 0 and n in self.right, cramped, -widths[n]

        for _ in range(sum(widths) + len(widths) + 1 - screen):
            widths[min(range(len(widths)), key=cost)] -= 1
        return widths, 1


def _folded(cell: str, width: int) -> list[str]:
    if text_width(cell) <= width:
        return [cell]
    return Paragraph(cell, hanging=0).wrapped(max(width, 1)).split("\n")


class Definitions(NamedTuple):
    """Terms and their descriptions under a title. On a terminal it is a panel."""

    title: str
    pairs: Sequence[tuple[str, str]]

    def paragraphs(self, width: int, indent: int) -> Iterator[Paragraph]:
        widest = min(_WIDEST_TERM, width // 3)
        column = max((len(term) for term, _ in self.pairs if len(term) <= widest), default=2) + 2
        for term, text in self.pairs:
            if len(term) > widest:
                yield Paragraph(term, "cyan", indent=indent)
                yield Paragraph(text, indent=indent + column, hanging=0)
            else:
                yield Paragraph(text, "cyan", term.ljust(column - 1), indent, column)


Block = str | Paragraph | Grid | Definitions  # A string is printed as it is.


def excerpt(at: str | None, message: str, stream: TextIO) -> Iterator[Paragraph]:
    """On a terminal, the recipe's line. It marks the name that the message quotes, or else the YAML node."""
    if not (isinstance(at, RecipeLocation) and is_terminal(stream)):
        return
    line, (start, end) = at.line, at.span
    if name := re.search(r'"(.+?)"', message):
        word = re.compile(rf"(?<!\w){re.escape(name[1])}(?!\w)")
        start, end = found.span() if (found := word.search(line, start)) else (start, end)
    gutter = f"{at.rpartition(':')[2]:>4} |"
    room = max(min(screen_width(stream), MAX_WIDTH) - len(gutter) - 1, 20)
    before, marked, after = map(one_line, (line[:start], line[start:end], line[end:]))
    if text_width(before + marked) >= room:
        before = truncated(before[::-1], room // 3)[::-1]
    yield Paragraph(truncated(before + marked + after, room), "blue", gutter)
    carets = max(min(text_width(marked), room - text_width(before)), 1)
    yield Paragraph("^" * carets, "bold red", indent=len(gutter) + 1 + text_width(before))


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return escaped(text).replace("\n", "\\n")


def text_width(text: str) -> int:
    """How many terminal cells a text takes: two for a wide character, and none for a combining one."""
    if text.isascii():
        return len(text)
    # An emoji takes two, with whatever is joined to it, its skin tone, or the selector that makes it one.
    text = re.sub(
        ".\ufe0f", "  ", re.sub("\u200d[\u2190-\U0001faff]\ufe0f?|[\U0001f3fb-\U0001f3ff]", "", text)
    )
    visible = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in visible)


def truncated(text: str, width: int) -> str:
    if text_width(text) <= width:
        return text
    text = text[:width]
    while text_width(text) >= width:
        text = text[:-1]
    return text + "…"


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def screen_width(stream: TextIO) -> int:
    """`shutil` asks only standard output, which may be a pipe while standard error is a terminal."""
    with suppress(OSError, ValueError):
        if not os.environ.get("COLUMNS") and (columns := os.get_terminal_size(stream.fileno()).columns):
            return columns
    return shutil.get_terminal_size().columns


def is_styled(stream: TextIO | None) -> bool:
    wants_plain = force_plain or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return is_terminal(stream) and not wants_plain


def render(blocks: Iterable[Block], stream: TextIO) -> str:
    """The text to write to a stream, without its last line break."""
    blocks = [block for block in blocks if not isinstance(block, Grid) or block.rows]
    if is_terminal(stream):
        blocks = [block._replace(wrap=True) if isinstance(block, Paragraph) else block for block in blocks]
    if is_styled(stream):
        from prepcli.cli import styled

        return styled.render(blocks, stream)
    screen = screen_width(stream)
    return plain_text(blocks, min(screen, MAX_WIDTH), screen if is_terminal(stream) else None)


def plain_text(blocks: Iterable[Block], width: int, screen: int | None = None) -> str:
    """Tables are fitted to the `screen`, if there is one."""

    def draw(block: Block) -> str:
        match block:
            case Paragraph():
                return block.wrapped(width if block.wrap else sys.maxsize)
            case Grid() if screen:
                return "\n".join("".join(text for text, _ in line).rstrip() for line in block.fitted(screen))
            case Grid():
                return "\n".join(block.lines())
            case Definitions():
                return plain_text([block.title, *block.paragraphs(width, indent=2)], width)
        return escaped(block)

    return "\n".join(map(draw, blocks))


def print_out(blocks: Iterable[Block]) -> None:
    if blocks := list(blocks):
        typer.echo(render(blocks, sys.stdout).encode())


def print_err(blocks: Iterable[Block]) -> None:
    """A closed or full standard error does not fail the run."""
    if blocks := list(blocks):
        with suppress(OSError):
            typer.echo(render(blocks, sys.stderr), err=True, color=True)


def print_json(value: object) -> None:
    import msgspec

    try:
        text = msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2).decode()
    except UnicodeEncodeError:
        # A file name is not UTF-8. Written as escapes, Python can read it back and open the file.
        import json

        loose = json.dumps(msgspec.to_builtins(value, enc_hook=str))
        text = json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2, ensure_ascii=False)
    typer.echo(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def _plain_progress(task: str, share: float | None, seconds: float) -> str:
    bar = "" if share is None else f"[{'#' * round(24 * share):<24}] {share:4.0%} "
    return truncated(f"{seconds:.0f}s {bar}{task}", screen_width(sys.stderr) - 1)


@contextmanager
def progress_line(hidden: bool) -> Iterator[Callable[[str, float | None], None] | None]:
    """Show the current task, its progress and the elapsed time on a terminal. A short run shows nothing."""
    if hidden or not is_terminal(sys.stderr) or os.environ.get("TERM") == "dumb":
        yield None
        return
    draw = _plain_progress
    if is_styled(sys.stderr):
        from prepcli.cli import styled

        draw = styled.progress
    start, done = time.monotonic(), threading.Event()
    current: tuple[str, float | None] = ("working", None)

    def update(task: str, share: float | None) -> None:
        nonlocal current
        current = ("working", None) if share == 1 else (one_line(task), share)

    def replace_line(text: str) -> None:
        typer.echo(f"\r\x1b[K{text}", err=True, nl=False, color=True)

    def refresh() -> None:
        if not done.wait(_PROGRESS_DELAY):
            with suppress(OSError):
                while not done.is_set():
                    replace_line(draw(*current, time.monotonic() - start))
                    done.wait(0.1)
                replace_line("")

    thread = threading.Thread(target=refresh, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        done.set()
        thread.join()
