"""What every report is made of, and the templates that turn it into HTML."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2

from prepcli.core.words import counted, listed
from prepcli.files.reading.inputs import printable
from prepcli.insight.figures import figure, percent
from prepcli.insight.report.plots import Plot


class Panel(NamedTuple):
    title: str
    plot: Plot | None
    caption: str = ""
    tone: str = "new"  # "old" is for what came before.


@dataclass
class Card:
    """One column."""

    name: str
    kind: str
    status: str = "ok"  # A class in the style sheet.
    label: str = ""  # The status in a word. Cards can be filtered by it.
    steps: list[str] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # Each with its status.
    panels: list[Panel] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)


def page(template: str, cards: list[Card], paths: Sequence[str], **values: Any) -> str:
    """`paths` are the run's inputs. Wherever a message names one, its folder is left out."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        finalize=partial(_without_folders, [printable(path) for path in paths if "/" in path]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "percent": percent, "counted": counted, "listed": listed}
    style, script = _source("page.css"), _source("page.js")
    # Only these very bytes may run, so that a slip in escaping would still do no harm.
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(template).render(
        style=style,
        script=script,
        policy=policy,
        cards=cards,
        title=file_names(paths),
        **values,
    )


def file_names(paths: Iterable[str]) -> str:
    """Without their folders, which are nothing to the reader."""
    return listed(("stdin" if path == "-" else printable(PurePath(path).name) for path in paths), 3)


def _without_folders(paths: Sequence[str], value: object) -> object:
    if type(value) is str:  # What is escaped already is of a subclass.
        for path in paths:
            value = printable(value).replace(path, file_names([path]))
    return value


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
