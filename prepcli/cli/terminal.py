"""Everything that reaches the terminal goes through here, so that users' text stays text."""

import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from prepcli.engine.workspace import Progress

# Control characters, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PATIENCE = 0.3


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return plain(text).replace("\n", "\\n")


def tell(text: str) -> None:
    """To standard error. A run is no failure for having nobody to tell."""
    with suppress(OSError):
        click.echo(plain(text), err=True)


def show(text: str) -> None:
    click.echo(plain(text).encode())


def show_json(value: object) -> None:
    import msgspec

    try:
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    except (
        UnicodeEncodeError
    ):  # A file's name is not UTF-8. As escapes, Python reads it back and can open it.
        import json

        loose = json.dumps(msgspec.to_builtins(value))
        text = json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2, ensure_ascii=False)
    click.echo(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def wrapped(text: str, indent: str = "", hanging: str = "  ") -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(
        one_line(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], indent: str = "  ", right: Sequence[int] = ()) -> list[str]:
    """Aligned columns. One very long cell does not push the others aside."""
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= 32), default=0)
        for column in zip(*rows, strict=True)
    ]
    pad = [str.rjust if index in right else str.ljust for index in range(len(widths))]
    return [
        indent + "  ".join(p(c, w) for p, c, w in zip(pad, row, widths, strict=True)).rstrip() for row in rows
    ]


@contextmanager
def progress_bar(quiet: bool) -> "Iterator[Progress | None]":
    """On a terminal only, and only once a run has taken long enough to need one."""
    if quiet or not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    start = due = time.monotonic() + _PATIENCE

    def draw(doing: str, share: float | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            bar = "" if share is None else f"[{'#' * round(24 * share):<24}] {share:4.0%} "
            click.echo(
                f"\r\x1b[K{(bar + one_line(doing))[: shutil.get_terminal_size().columns - 1]}",
                err=True,
                nl=False,
            )

    try:
        yield draw
    finally:
        if due != start:
            click.echo("\r\x1b[K", err=True, nl=False)
