"""Parses YAML into nodes that keep each scalar's text and location, and converts nodes to typed options.

A scalar has no type until an option reads it, so a column named `no` or `010` keeps its name.
"""

import json
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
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

    @property
    def listed(self) -> "list[YamlNode]":
        """A list's items. Anything else stands for a list of one."""
        return [self] if self.items is None else self.items


def parse_yaml(text: str, name: str, mistakes: list[RecipeError]) -> YamlNode:
    """Build the tree from parser events, so that its depth and size are checked as it grows."""
    events, lines = yaml.parse(text, Loader=_LOADER), text.splitlines()
    anchors: dict[str, YamlNode] = {}

    def build(event: Any, depth: int) -> YamlNode:
        at = _location(name, lines, event.start_mark, event.end_mark)
        _check_size(0, depth, at)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in anchors:
                return anchors[event.anchor]
            raise RecipeError(f"*{event.anchor} is read as a YAML alias", at=at, hint=_CHARACTER_HINTS["*"])
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            hint = "put text that starts with ! in quotes"
            raise RecipeError("a recipe takes no YAML tags", at=at, hint=hint)
        if isinstance(event, yaml.ScalarEvent):
            value = unicodedata.normalize("NFC", event.value)
            node = YamlNode(at, value, plain=not event.style and not event.tag, size=len(value) or 1)
        else:
            children = []
            while isinstance(inner := next(events), yaml.NodeEvent):
                children.append(build(inner, depth + 1))
            at = _location(name, lines, event.start_mark, inner.end_mark)
            size = 1 + sum(child.size for child in children)
            height = 1 + max((child.depth for child in children), default=0)
            _check_size(size, height, at)
            node = YamlNode(at, items=children, size=size, depth=height)
            if isinstance(event, yaml.MappingStartEvent):
                node = node._replace(items=None, pairs=_pairs(children, mistakes))
        if event.anchor:
            anchors[event.anchor] = node
        return node

    try:
        roots = [build(event, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, name) from None
    documents = [node for node in roots if not node.is_null]
    if len(documents) > 1:
        raise RecipeError("a recipe is one YAML document", at=documents[1].at, hint="take out the `---`")
    return documents[0] if documents else YamlNode(name, pairs=[])


def node_of(value: object, at: str, depth: int = 0) -> YamlNode:
    """Build the same tree from Python values. A location is a path of keys, such as recipe.columns.age."""
    _check_size(0, depth, at)
    if isinstance(value, Mapping):
        pairs = [[node_of(each, f"{at}.{pair[0]}", depth + 1) for each in pair] for pair in value.items()]
        return YamlNode(at, pairs=[(key, node) for key, node in pairs])
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    if isinstance(value, Iterable) and not is_scalar:
        items = [node_of(each, f"{at}[{index}]", depth + 1) for index, each in enumerate(value)]
        return YamlNode(at, items=items)
    text = json.dumps(value) if isinstance(value, bool | None) else unicodedata.normalize("NFC", str(value))
    return YamlNode(at, text, plain=value is None)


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


def _pairs(children: list[YamlNode], mistakes: list[RecipeError]) -> list[tuple[YamlNode, YamlNode]]:
    """A mapping's keys and values, with those that `<<` merges into it."""
    pairs: dict[object, tuple[YamlNode, YamlNode]] = {}
    merged: list[tuple[YamlNode, YamlNode]] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.plain and key.text == "<<":
            if any(source.pairs is None for source in value.listed):
                hint = "give it an alias of one, as in `<<: *base`; a column called << needs quotes"
                mistakes.append(RecipeError("`<<` takes a mapping or a list of them", at=key.at, hint=hint))
            merged += [pair for source in value.listed for pair in source.pairs or []]
        elif key.text is not None and key.text in pairs:
            first, again = (node.at.rpartition(":")[2] for node in (pairs[key.text][0], key))
            message = f"{quoted(key.text)} is given twice, on lines {first} and {again}"
            mistakes.append(RecipeError(message, at=key.at, hint="join the two, or take one out"))
        else:
            pairs[id(key) if key.text is None else key.text] = key, value
    for key, value in merged:
        pairs.setdefault(key.text, (key, value))
    return list(pairs.values())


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
_BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}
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
        elif node.items and option.endswith(("`by`", "`group`")):
            hint = "for several columns, make one of them in `prepare`: `derive: {key: a || '/' || b}`"
        message = f"{option} must be {describe_type(self.expected)}, not {found}"
        return RecipeError(message, at=node.at, hint=hint)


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
            options = f"its options are {', '.join(fields)}" if fields else None
            hint = did_you_mean(key.text or "", fields) or options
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
        case types.UnionType():
            return _convert_union(node, expected)
        case types.ListType() | types.VarTupleType():
            if node.pairs is not None or (node.is_null and not node.text):
                raise TypeMismatch(node, expected)
            items = node.listed
            if node.text and literal_values(expected.item_type):  # Other text may contain a comma.
                items = [node._replace(text=word.strip()) for word in node.text.split(",")]
            if len(items) < (expected.min_length or 0):
                raise TypeMismatch(node, expected)
            values = [convert(item, expected.item_type) for item in items]
            return values if isinstance(expected, types.ListType) else tuple(values)
        case types.TupleType(item_types=each) if node.items is not None and len(node.items) == len(each):
            return tuple(map(convert, node.items, each))
        case types.StructType(cls=struct) if node.pairs is not None:
            kinds = {name: field.type for name, field in fields_of(struct).items()}
            names = [convert(key, types.LiteralType(tuple(kinds))) for key, _ in node.pairs]
            nodes = zip(names, node.pairs, strict=True)
            return struct(**{name: convert(each, kinds[name]) for name, (_, each) in nodes})
        case types.DictType(key_type=keys, value_type=kind) if node.pairs is not None:
            return {convert(key, keys): convert(value, kind) for key, value in node.pairs}
    if node.text is None or node.is_null or (value := _scalar(node.text, expected)) is None:
        raise TypeMismatch(node, expected)
    return value


def describe_type(expected: types.Type) -> str:
    match expected:
        case types.Metadata(type=inner):
            return describe_type(inner)
        case types.UnionType(types=choices):
            return " or ".join(describe_type(choice) for choice in choices if choice != types.NoneType())
        case types.LiteralType(values=values):
            *most, last = map(str, values)
            return f"{', '.join(most)} or {last}" if most else last
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return f"a list of {describe_type(item)}"
        case types.TupleType(item_types=each):
            return f"a list of {len(each)}, each {describe_type(each[0])}"
        case types.IntType() | types.FloatType():
            limits = [f"{_BOUNDS[name]} {bound:g}" for name, bound in bounds_of(expected) if bound < 2**62]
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


def bounds_of(expected: types.IntType | types.FloatType) -> list[tuple[str, float]]:
    """A number's bounds, each after the name of its comparison, such as "ge"."""
    return [(name, bound) for name in _BOUNDS if (bound := getattr(expected, name)) is not None]


def _convert_union(node: YamlNode, expected: types.UnionType) -> Any:
    if node.is_null and expected.includes_none:
        return None
    for choice in expected.types:
        try:
            return convert(node, choice)
        except TypeMismatch as mismatch:
            if mismatch.node is not node:  # The shape was right, and something within it is wrong.
                raise
    raise TypeMismatch(node, expected)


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
            within = (getattr(operator, name)(number, bound) for name, bound in bounds_of(expected))
            return number if number is not None and all(within) else None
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
