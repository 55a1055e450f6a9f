"""Draws blocks with Rich. Only output to a terminal imports this module."""

import sys
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from prepcli.cli.terminal import (
    MAX_WIDTH,
    Block,
    Definitions,
    Grid,
    Paragraph,
    escaped,
    one_line,
    text_width,
    truncated,
)

_LONGEST_HEADER = 7
_SPINNER = Spinner("dots", style="green")


def render(blocks: Sequence[Block], stream: TextIO) -> str:
    console = Console(file=stream, force_terminal=True)
    with console.capture() as captured:
        for block in blocks:
            # Texts are wrapped already, and must stay whole if they are copied.
            console.print(_renderable(block, console.width), soft_wrap=isinstance(block, str | Paragraph))
    return captured.get().removesuffix("\n")


def progress(task: str, share: float | None, seconds: float) -> str:
    """One line: a spinner, the elapsed time, a bar if the share that is done is known, and the task."""
    console = Console(file=sys.stderr, force_terminal=True)
    bar: list[RenderableType] = (
        [] if share is None else [ProgressBar(1, share, width=20), Text(f"{share:4.0%}")]
    )
    line = Table.grid(padding=(0, 1))
    label = Text(task)
    label.truncate(max(console.width - (36 if bar else 10), 1), overflow="ellipsis")
    line.add_row(_SPINNER.render(seconds), Text(f"{seconds:.0f}s", "dim"), *bar, label)
    with console.capture() as captured:
        console.print(line)
    return captured.get().partition("\n")[0]


def _renderable(block: Block, screen: int) -> RenderableType:
    """Rich reads markup in a `str`, so every text is given to it as a `Text`."""
    width = min(screen, MAX_WIDTH)
    match block:
        case Paragraph():
            return _text(block, width)
        case Grid():
            return _table(block, screen)
        case Definitions():
            body = Group(*(_text(paragraph, width - 4) for paragraph in block.paragraphs(width, indent=0)))
            title = Text(one_line(block.title), "bold not dim")
            return Panel(body, title=title, title_align="left", border_style="dim", width=width)
    return Text(escaped(block))


def _text(paragraph: Paragraph, width: int) -> Text:
    text = Text(paragraph.wrapped(width))
    end = paragraph.indent + len(one_line(paragraph.label)) if paragraph.label else None
    text.stylize(paragraph.style, paragraph.indent, end)
    return text


def _table(grid: Grid, width: int) -> RenderableType:
    """A table that is too wide gets less padding, shorter headers and folded text. Figures stay whole."""
    is_tight = max(map(text_width, grid.lines())) + 2 > width  # A figure may end in two spaces.
    table = Table(box=None, show_header=bool(grid.header), pad_edge=False, collapse_padding=is_tight)
    columns = []
    for index, column in enumerate(zip(*grid.rows, strict=True)):
        cells = list(map(one_line, column))
        title, is_figure = one_line(grid.header[index]) if grid.header else "", index in grid.right
        if is_tight and is_figure and len(title) > _LONGEST_HEADER and " " not in title:
            title = truncated(title, 5)
        if is_figure:  # Rich's own alignment would drop the trailing spaces that keep digits in line.
            size = max(map(len, [title, *cells]))
            title, *cells = (cell.rjust(size) for cell in [title, *cells])
        columns.append([Text(cell, "dim" if cell.strip() == "." else "") for cell in cells])
        # An inner column breaks at its spaces first, so that names need not break inside a word.
        is_inner = is_tight and not is_figure and 0 < index < len(grid.rows[0]) - 1
        longest_word = max(text_width(word) for cell in cells for word in cell.split(" "))
        table.add_column(
            Text(title),
            no_wrap=is_figure,
            overflow="fold",
            max_width=longest_word if is_inner else None,
            style="cyan" if index == 0 else "",
        )
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    return Padding(table, (0, 0, 0, 2), expand=False)
