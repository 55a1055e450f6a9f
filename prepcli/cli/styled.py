"""Draws blocks with Rich. Only output to a terminal imports this module."""

import sys
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console, Group, RenderableType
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
)

_SPINNER = Spinner("dots", style="green")


def render(blocks: Sequence[Block], stream: TextIO) -> str:
    console = Console(file=stream, force_terminal=True)
    with console.capture() as captured:
        for block in blocks:
            # Texts are wrapped already, and must stay whole if they are copied.
            console.print(_renderable(block, console.width), soft_wrap=not isinstance(block, Definitions))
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
            return Text("\n").join(Text.assemble(*line) for line in block.fitted(screen))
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
