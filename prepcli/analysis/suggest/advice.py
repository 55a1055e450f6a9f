"""The result of `init`, and the formatting of its recipe as YAML with comments."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import yaml
from msgspec import Struct

from prepcli.analysis import AnalysisResult

Model = Literal["linear", "tree", "neighbors", "neural"]


class Advice(Struct, frozen=True):
    """A suggested step or recipe key, and the reason for it."""

    name: str
    value: Any  # As YAML would give it; None for a step with no options.
    why: str


class Treatment(Struct):
    """Columns that get the same steps."""

    columns: list[str]
    steps: list[Advice]


class Suggestion(AnalysisResult):
    recipe: str  # The YAML text.
    model: Model
    rows: int
    train_rows: int
    settings: list[Advice]  # The roles, the task and the split.
    treatments: list[Treatment]
    file: str | None = None


class SuggestionContext(NamedTuple):
    """What the choice of steps depends on, besides the column itself."""

    model: Model
    rows: int  # In train.
    names: Collection[str]  # Those of the inputs, which no new column may have.
    can_encode: bool  # The target suits `target_encode`.

    def scaling(self) -> list[Advice]:
        method, why = {
            "linear": ("standard", "So that regularization treats all features alike."),
            "neighbors": ("standard", "So that all features count alike in a distance."),
            "neural": ("minmax", "Neural networks train best on values from 0 to 1."),
        }.get(self.model, (None, ""))
        return [Advice("scale", method, why)] if method else []


WIDTH = 80
_BREAK = "\0"  # A space at which a line may be cut. A real NUL is always escaped.
_PLAIN = re.compile(r"[\w$][\w ./()$+%-]*(?<! )")
_resolver = yaml.resolver.Resolver()


def scalar(text: str, commas: bool = False) -> str:
    """Format text as a YAML scalar. `commas` is for a block key, where commas need no quotes."""
    if not text.isprintable():
        escapes = (c if c.isprintable() and c not in '"\\' else _escaped(c) for c in text)
        return f'"{"".join(escapes)}"'
    is_text = _resolver.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call, unused-ignore]
    if is_text and _PLAIN.fullmatch(text.replace(",", "_") if commas else text):
        return text
    return "'" + text.replace("'", "''") + "'"


def flow(value: Any) -> str:
    """Format a value in YAML's flow style."""
    if isinstance(value, dict):
        return "{" + f",{_BREAK}".join(f"{scalar(key)}: {flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + f",{_BREAK}".join(map(flow, value)) + "]"
    return scalar(value) if isinstance(value, str) else str(value).lower()


def selectors(names: Sequence[str], taken: Collection[str]) -> Iterator[str]:
    """Keys that select just these columns. `taken` has all names, since a key is first tried as a name."""
    apart = [name for name in names if "," in name or name != name.strip() or not name.isprintable()]
    if together := [name for name in names if name not in apart]:
        key = ", ".join(together)
        while len(together) > 1 and key in taken:
            key += ","
        yield scalar(key, commas=True).replace(", ", f",{_BREAK}")
    yield from (scalar(name, commas=True) for name in apart)


def pair(key: str, value: str | None, why: str, indent: str) -> Iterator[str]:
    """The lines of a formatted key and value, with a comment. With no value, a block must follow."""
    if len(indent + key) < WIDTH:
        yield from line(f"{key.replace(_BREAK, ' ')}:{f' {value}' if value else ''}", why, indent)
        return
    # Only a key that follows a question mark may take several lines.
    yield from comment(why, indent)
    yield from line(f"? {key}", "", indent)
    yield from line(f": {value}" if value else ":", "", indent)


def line(text: str, why: str, indent: str) -> Iterator[str]:
    """Wrap an entry, with its comment beside it if that fits, and otherwise above it."""
    whole = f"{indent}{text.replace(_BREAK, ' ')}  # {why}"
    if why and len(whole) <= WIDTH and why.isprintable():
        yield whole
        return
    yield from comment(why, indent)
    first, *rest = text.split(_BREAK)
    current, hanging = indent + first, indent + ("  " if text.startswith("? ") else "    ")
    for piece in rest:
        if len(current) + len(piece) >= WIDTH:
            yield current
            current = hanging + piece
        else:
            current += f" {piece}"
    yield current


def comment(text: str, indent: str = "") -> list[str]:
    safe = "".join(c if c.isprintable() else _escaped(c) for c in text)
    return textwrap.wrap(
        safe, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ", break_on_hyphens=False
    )


def _escaped(character: str) -> str:
    return '\\"' if character == '"' else character.encode("unicode_escape").decode()
