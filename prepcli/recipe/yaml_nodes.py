"""Parses YAML into nodes that keep each scalar's text and location, and converts nodes to typed options.

A scalar has no type until an option reads it, so a column named `no` or `010` keeps its name.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from operator import ge, gt, le, lt
from typing import Any, NamedTuple, TypeVar

import yaml
from msgspec import Struct
from msgspec import inspect as types

from prepcli.data.errors import RecipeError, RecipeLocation
from prepcli.data.limits import MAX_NESTING, MAX_RECIPE_BYTES
from prepcli.data.messages import did_you_mean, quoted

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"the recipe is nested deeper than the limit of {MAX_NESTING} levels"
_CHARACTER_HINTS = {
    "%": "put a format in quotes, as in '%d/%m/%Y'",
    "`": 'put an expression that starts with a backtick in quotes, as in "`1st` + 1"',
    "@": "put text that starts with @ in quotes",
    "*": "put a pattern that starts with * in quotes, as in '*SF'",
    "\t": "indent with spaces, not tabs",
}


class YamlNode(NamedTuple):
    """A scalar has `text`, a list `items`, and a mapping `pairs`."""

    at: str
    text: str | None = None
    items: "list[YamlNode] | None" = None
    pairs: "list[tuple[YamlNode, YamlNode]] | None" = None
    plain: bool = False  # It was written without quotes.
    size: int = 1  # With aliases expanded.
    depth: int = 0

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in ("", "~", "null")


def parse_yaml(text: str, name: str, mistakes: list[RecipeError]) -> YamlNode:
    """Build the tree from parser events, without recursion, checking its depth and size as it grows."""
    stack: list[tuple[Any, list[YamlNode]]] = [(None, [])]
    anchors: dict[str, YamlNode] = {}
    size, lines = 0, text.splitlines()
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            at = _location(name, lines, event.start_mark, event.end_mark)
            if getattr(event, "tag", None) not in (None, "!", "tag:yaml.org,2002:str"):
                raise RecipeError(
                    "a recipe takes no YAML tags", at=at, hint="put text that starts with ! in quotes"
                )
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, []))
                _check_size(size, len(stack) - 1, at)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                end, (event, children) = event.end_mark, stack.pop()
                node = _collection(event, children, _location(name, lines, event.start_mark, end), mistakes)
                size += 1
            elif isinstance(event, yaml.ScalarEvent):
                value = unicodedata.normalize("NFC", event.value)
                node = YamlNode(at, value, plain=not event.style and not event.tag, size=len(value) or 1)
                size += node.size
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise RecipeError(
                        f"*{event.anchor} is read as a YAML alias", at=at, hint=_CHARACTER_HINTS["*"]
                    )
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
    return documents[0] if documents else YamlNode(name, pairs=[])


def node_of(value: object, at: str, depth: int = 0) -> YamlNode:
    """Build the same tree from Python values. A location is a path of keys, such as recipe.columns.age."""
    _check_size(0, depth, at)
    if isinstance(value, Mapping):
        children = [(key, each, f"{at}.{key}") for key, each in value.items()]
        pairs = [
            (node_of(key, here, depth + 1), node_of(each, here, depth + 1)) for key, each, here in children
        ]
        return YamlNode(at, pairs=pairs)
    if (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes)
        and getattr(value, "ndim", None) != 0
    ):
        return YamlNode(
            at, items=[node_of(each, f"{at}[{index}]", depth + 1) for index, each in enumerate(value)]
        )
    if value is None:
        return YamlNode(at, "null", plain=True)
    return YamlNode(
        at, str(value).lower() if isinstance(value, bool) else unicodedata.normalize("NFC", str(value))
    )


def _location(name: str, lines: list[str], start: Any, end: Any) -> RecipeLocation:
    """From two YAML marks. One past the end of the text stands for the end of its last line."""
    number = min(start.line, max(len(lines) - 1, 0))
    at = RecipeLocation(f"{name}:{number + 1}")
    at.line = lines[number] if lines else ""
    first, last = (mark.column if mark.line == number else len(at.line) for mark in (start, end))
    at.span = first, last
    return at


def _check_size(size: int, depth: int, at: str) -> None:
    if size > MAX_RECIPE_BYTES:
        raise RecipeError("with its aliases expanded, the recipe is over the limit of 1 MiB", at=at)
    if depth > MAX_NESTING:
        raise RecipeError(_TOO_DEEP, at=at)


def _collection(event: Any, children: list[YamlNode], at: str, mistakes: list[RecipeError]) -> YamlNode:
    size, depth = (
        1 + sum(child.size for child in children),
        1 + max((child.depth for child in children), default=0),
    )
    if isinstance(event, yaml.SequenceStartEvent):
        return YamlNode(at, items=children, size=size, depth=depth)
    pairs: dict[object, tuple[YamlNode, YamlNode]] = {}
    merged: list[tuple[YamlNode, YamlNode]] = []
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
    return YamlNode(at, pairs=list(pairs.values()), size=size, depth=depth)


def _syntax_error(error: yaml.YAMLError, text: str, name: str) -> RecipeError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return RecipeError(f"the recipe is not YAML: {getattr(error, 'reason', error)}", at=name)
    lines, start = text.splitlines(), getattr(error, "context_mark", None) or mark
    line, location = min(mark.line, len(lines) - 1), _location(name, lines, mark, mark)
    here = [lines[at.line][at.column : at.column + 1] for at in (mark, start) if at.line < len(lines)]
    hint = next((_CHARACTER_HINTS[character] for character in here if character in _CHARACTER_HINTS), None)
    problem = str(getattr(error, "problem", ""))
    if "nesting depth" in problem:  # Some builds of libyaml look ahead, and meet a limit of their own first.
        return RecipeError(_TOO_DEEP, at=location)
    if "escape" in problem:
        hint = "put a pattern in single quotes, where a backslash is just a backslash"
    elif hint is None and start.line < line:
        hint = f"check the indents, brackets and quotes from line {start.line + 1} on"
    return RecipeError(
        f"the recipe is not YAML: {problem}",
        at=location,
        hint=hint or "put text that contains `: `, `#`, commas or brackets in quotes",
    )


S = TypeVar("S", bound=Struct)

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}")


class TypeMismatch(Exception):
    """A node does not have the type that its option takes."""

    def __init__(self, node: YamlNode, expected: types.Type) -> None:
        self.node, self.expected = node, expected

    def error(self, option: str) -> RecipeError:
        node, hint = self.node, None
        shape = "a list" if node.items else "a mapping" if node.pairs else "empty"
        found = quoted(node.text) if node.text else shape
        if node.is_null and node.text:
            hint = f"a bare {node.text} means missing; for the word, put it in quotes"
        elif node.text:
            hint = did_you_mean(node.text, literal_values(self.expected))
        return RecipeError(
            f"{option} must be {describe_type(self.expected)}, not {found}", at=node.at, hint=hint
        )


@cache
def fields_of(struct: type[Struct]) -> dict[str, types.Field]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return {field.encode_name: field for field in info.fields}


def build_struct(
    struct: type[S], pairs: list[tuple[YamlNode, YamlNode]], what: str, at: str, mistakes: list[RecipeError]
) -> S | None:
    """Build a struct from a mapping's pairs, or add every mistake and return None."""
    fields, values, before = fields_of(struct), {}, len(mistakes)
    for key, node in pairs:
        if (field := fields.get(key.text or "")) is None:
            hint = did_you_mean(key.text or "", fields) or (
                f"its options are {', '.join(fields)}" if fields else None
            )
            mistakes.append(RecipeError(f"{what} has no option {quoted(key.text)}", at=key.at, hint=hint))
            continue
        try:
            values[field.name] = convert(node, field.type)
        except TypeMismatch as mismatch:
            mistakes.append(mismatch.error(f"{what}: `{key.text}`"))
    if len(mistakes) > before:
        return None
    try:
        if absent := [name for name, field in fields.items() if field.required and field.name not in values]:
            raise RecipeError(f"`{absent[0]}` is required", hint=f"see `prepcli steps {what}`")
        return struct(**values)
    except RecipeError as error:
        mistakes.append(RecipeError(f"{what}: {error.message}", at=at, hint=error.hint))
        return None


def convert(node: YamlNode, expected: types.Type) -> Any:
    """Convert a node to a value of the expected type, or raise `TypeMismatch`."""
    match expected:
        case types.Metadata(type=inner, extra=extra):
            return convert(node._replace(plain=False) if extra and extra.get("as_typed") else node, inner)
        case types.UnionType(types=choices):
            return _convert_union(node, expected, choices)
        case types.ListType() | types.VarTupleType():
            if node.pairs is not None or (node.is_null and not node.text):
                raise TypeMismatch(node, expected)
            items = node.items if node.items is not None else _as_list(node, expected.item_type)
            if len(items) < (expected.min_length or 0):
                raise TypeMismatch(node, expected)
            values = [convert(item, expected.item_type) for item in items]
            return values if isinstance(expected, types.ListType) else tuple(values)
        case types.TupleType(item_types=each) if node.items is not None and len(node.items) == len(each):
            return tuple(map(convert, node.items, each))
        case types.StructType(cls=struct) if node.pairs is not None:
            fields = fields_of(struct)
            for key, _ in node.pairs:
                if key.text not in fields:
                    raise TypeMismatch(key, types.LiteralType(tuple(fields)))
            return struct(
                **{str(key.text): convert(value, fields[str(key.text)].type) for key, value in node.pairs}
            )
        case types.DictType() if node.pairs is not None:
            return {
                convert(key, expected.key_type): convert(value, expected.value_type)
                for key, value in node.pairs
            }
    if node.text is None or node.is_null or (value := _scalar(node.text, expected)) is None:
        raise TypeMismatch(node, expected)
    return value


def describe_type(expected: types.Type) -> str:
    match expected:
        case types.Metadata(type=inner):
            return describe_type(inner)
        case types.UnionType(types=choices):
            return " or ".join(
                describe_type(choice) for choice in choices if not isinstance(choice, types.NoneType)
            )
        case types.LiteralType(values=values):
            *most, last = map(str, values)
            return f"{', '.join(most)} or {last}" if most else last
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return f"a list of {describe_type(item)}"
        case types.TupleType(item_types=each):
            return f"a list of {len(each)}, each {describe_type(each[0])}"
        case types.IntType() | types.FloatType():
            bounds = {"above": expected.gt, "from": expected.ge, "below": expected.lt, "up to": expected.le}
            limits = [
                f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None and bound < 2**62
            ]
            noun = "a whole number" if isinstance(expected, types.IntType) else "a number"
            return f"{noun} {' and '.join(limits)}".strip()
        case types.DictType() | types.StructType():
            return "a mapping"
    return "true or false" if isinstance(expected, types.BoolType) else "text"


def literal_values(expected: types.Type) -> list[str]:
    """The values of the `Literal` types within a type."""
    if isinstance(expected, types.UnionType):
        return [word for choice in expected.types for word in literal_values(choice)]
    return list(map(str, expected.values)) if isinstance(expected, types.LiteralType) else []


def _convert_union(node: YamlNode, expected: types.Type, choices: tuple[types.Type, ...]) -> Any:
    real = [choice for choice in choices if not isinstance(choice, types.NoneType)]
    if node.is_null and len(real) < len(choices):
        return None
    for choice in real:
        try:
            return convert(node, choice)
        except TypeMismatch as mismatch:
            if mismatch.node is not node:  # The shape was right, and something within it is wrong.
                raise
    raise TypeMismatch(node, expected)


def _as_list(node: YamlNode, item: types.Type) -> list[YamlNode]:
    """Read one value as a list. Only literals are split at commas, as a category may contain one."""
    if node.text and literal_values(item):
        return [node._replace(text=word.strip()) for word in node.text.split(",")]
    return [node]


def _scalar(text: str, expected: types.Type) -> Any:
    match expected:
        case types.StrType():
            return text
        case types.BoolType():
            return _BOOLEANS.get(text.lower())
        case types.LiteralType(values=values):
            return next((value for value in values if str(value) == text), None)
        case types.IntType() | types.FloatType():
            number = _number(text, whole=isinstance(expected, types.IntType))
            bounds = {gt: expected.gt, ge: expected.ge, lt: expected.lt, le: expected.le}
            if number is not None and all(
                bound is None or holds(number, bound) for holds, bound in bounds.items()
            ):
                return number
    return None


def _number(text: str, whole: bool) -> float | None:
    try:
        number = int(text) if whole and _INTEGER.fullmatch(text) else float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    if not whole or isinstance(number, int):
        return number
    # 1e3 is a count; 1.0 may be meant as a share.
    return int(number) if "e" in text.lower() and number.is_integer() else None
