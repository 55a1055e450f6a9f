"""YAML as a tree that keeps each scalar's spelling and line. What a scalar means is up to its option."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import yaml

from prepcli.core.errors import RecipeError
from prepcli.core.limits import MAX_NESTING, MAX_RECIPE_BYTES
from prepcli.core.words import quoted

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"the recipe is nested deeper than the limit of {MAX_NESTING} levels"
_STARTS = {
    "%": "put a format in quotes, as in '%d/%m/%Y'",
    "`": 'put an expression that starts with a backtick in quotes, as in "`1st` + 1"',
    "@": "put text that starts with @ in quotes",
    "*": "put a pattern that starts with * in quotes, as in '*SF'",
    "\t": "indent with spaces, not tabs",
}


class Node(NamedTuple):
    """A scalar has `text`, a list `items`, and a mapping `pairs`."""

    at: str
    text: str | None = None
    items: "list[Node] | None" = None
    pairs: "list[tuple[Node, Node]] | None" = None
    plain: bool = False  # It stood without quotes.
    size: int = 1  # With aliases expanded.
    depth: int = 0

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in ("", "~", "null")

    def get(self, key: str) -> "Node | None":
        return next((value for name, value in self.pairs or [] if name.text == key), None)


def parse_yaml(text: str, name: str, mistakes: list[RecipeError]) -> Node:
    """Built from events, without recursion, so that depth and aliases are bounded as they come."""
    stack: list[tuple[Any, list[Node]]] = [(None, [])]
    anchors: dict[str, Node] = {}
    size = 0
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            at = f"{name}:{_line(event)}"
            if getattr(event, "tag", None) not in (None, "!", "tag:yaml.org,2002:str"):
                raise RecipeError(
                    "a recipe takes no YAML tags", at=at, hint="put text that starts with ! in quotes"
                )
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, []))
                _check_size(size, len(stack) - 1, at)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                event, children = stack.pop()
                node = _collection(event, children, f"{name}:{_line(event)}", mistakes)
                size += 1
            elif isinstance(event, yaml.ScalarEvent):
                value = unicodedata.normalize("NFC", event.value)
                node = Node(at, value, plain=not event.style and not event.tag, size=len(value) or 1)
                size += node.size
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise RecipeError(f"*{event.anchor} is read as a YAML alias", at=at, hint=_STARTS["*"])
                node = anchors[event.anchor]
                size += node.size
            else:
                continue
            _check_size(size, len(stack) - 1 + node.depth, at)
            if event.anchor:
                anchors[event.anchor] = node
            stack[-1][1].append(node)
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, name) from None
    documents = [node for node in stack[0][1] if not node.is_null]
    if len(documents) > 1:
        raise RecipeError("a recipe is one YAML document", at=documents[1].at, hint="take out the `---`")
    return documents[0] if documents else Node(name, pairs=[])


def node_of(value: object, at: str, depth: int = 0) -> Node:
    """The same tree from Python values. A place is then a path of keys, such as recipe.columns.age."""
    _check_size(0, depth, at)
    if isinstance(value, Mapping):
        places = [(key, each, f"{at}.{key}") for key, each in value.items()]
        pairs = [
            (node_of(key, here, depth + 1), node_of(each, here, depth + 1)) for key, each, here in places
        ]
        return Node(at, pairs=pairs)
    if (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes)
        and getattr(value, "ndim", None) != 0
    ):
        return Node(
            at, items=[node_of(each, f"{at}[{index}]", depth + 1) for index, each in enumerate(value)]
        )
    if value is None:
        return Node(at, "null", plain=True)
    return Node(
        at, str(value).lower() if isinstance(value, bool) else unicodedata.normalize("NFC", str(value))
    )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _check_size(size: int, depth: int, at: str) -> None:
    if size > MAX_RECIPE_BYTES:
        raise RecipeError("with its aliases expanded, the recipe is over the limit of 1 MiB", at=at)
    if depth > MAX_NESTING:
        raise RecipeError(_TOO_DEEP, at=at)


def _collection(event: Any, children: list[Node], at: str, mistakes: list[RecipeError]) -> Node:
    size, depth = (
        1 + sum(child.size for child in children),
        1 + max((child.depth for child in children), default=0),
    )
    if isinstance(event, yaml.SequenceStartEvent):
        return Node(at, items=children, size=size, depth=depth)
    pairs: dict[object, tuple[Node, Node]] = {}
    merged: list[tuple[Node, Node]] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.plain and key.text == "<<":
            sources = [value] if value.items is None else value.items
            if any(source.pairs is None for source in sources):
                hint = "give it an alias of one, as in `<<: *base`; a column called << needs quotes"
                mistakes.append(
                    RecipeError("`<<` takes a mapping or a list of mappings", at=key.at, hint=hint)
                )
            merged += [pair for source in sources for pair in source.pairs or []]
        elif key.text is not None and key.text in pairs:
            first, again = (node.at.rpartition(":")[2] for node in (pairs[key.text][0], key))
            message = f"{quoted(key.text)} is given twice, on lines {first} and {again}"
            mistakes.append(RecipeError(message, at=key.at, hint="join the two, or take one out"))
        else:
            pairs[id(key) if key.text is None else key.text] = key, value
    for key, value in merged:
        pairs.setdefault(key.text, (key, value))
    return Node(at, pairs=list(pairs.values()), size=size, depth=depth)


def _syntax_error(error: yaml.YAMLError, text: str, name: str) -> RecipeError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return RecipeError(f"the recipe is not YAML: {getattr(error, 'reason', error)}", at=name)
    lines, start = text.splitlines(), getattr(error, "context_mark", None) or mark
    line = min(mark.line, len(lines) - 1)
    here = [lines[at.line][at.column : at.column + 1] for at in (mark, start) if at.line < len(lines)]
    hint = next((_STARTS[character] for character in here if character in _STARTS), None)
    problem = str(getattr(error, "problem", ""))
    if "nesting depth" in problem:  # Some builds of libyaml look ahead, and meet a limit of their own first.
        return RecipeError(_TOO_DEEP, at=f"{name}:{line + 1}")
    if "escape" in problem:
        hint = "put a pattern in single quotes, where a backslash is just a backslash"
    elif hint is None and start.line < line:
        hint = f"check the indents, brackets and quotes from line {start.line + 1} on"
    return RecipeError(
        f"the recipe is not YAML: {problem}",
        at=f"{name}:{line + 1}",
        hint=hint or "put text that holds `: `, `#`, commas or brackets in quotes",
    )
