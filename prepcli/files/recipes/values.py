"""YAML nodes to option values, by each option's type."""

import math
import re
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec import inspect as types

from prepcli.core.errors import RecipeError
from prepcli.core.words import did_you_mean, quoted
from prepcli.files.recipes.nodes import Node

S = TypeVar("S", bound=Struct)

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}")


class Misfit(Exception):
    """A node is not of a type."""

    def __init__(self, node: Node, wanted: types.Type) -> None:
        self.node, self.wanted = node, wanted

    def error(self, option: str) -> RecipeError:
        node, hint = self.node, None
        found = (
            quoted(node.text)
            if node.text
            else "a list"
            if node.items
            else "a mapping"
            if node.pairs
            else "empty"
        )
        if node.is_null and node.text:
            hint = f"a bare {node.text} means missing; for the word, put it in quotes"
        elif node.text:
            hint = did_you_mean(node.text, words_of(self.wanted))
        return RecipeError(f"{option} must be {describe(self.wanted)}, not {found}", at=node.at, hint=hint)


@cache
def fields_of(struct: type[Struct]) -> dict[str, types.Field]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return {field.encode_name: field for field in info.fields}


def build(
    struct: type[S], pairs: list[tuple[Node, Node]], what: str, at: str, mistakes: list[RecipeError]
) -> S | None:
    """A struct from a mapping's pairs, or None after adding every mistake."""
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
        except Misfit as misfit:
            mistakes.append(misfit.error(f"{what}: `{key.text}`"))
    if len(mistakes) > before:
        return None
    try:
        if absent := [name for name, field in fields.items() if field.required and field.name not in values]:
            raise RecipeError(f"`{absent[0]}` is required", hint=f"see `prepcli steps {what}`")
        return struct(**values)
    except RecipeError as error:
        mistakes.append(RecipeError(f"{what}: {error.message}", at=at, hint=error.hint))
        return None


def convert(node: Node, wanted: types.Type) -> Any:
    match wanted:
        case types.Metadata(type=inner, extra=extra):
            return convert(node._replace(plain=False) if extra and extra.get("as_typed") else node, inner)
        case types.UnionType(types=choices):
            return _first_fit(node, wanted, choices)
        case types.ListType() | types.VarTupleType():
            if node.pairs is not None or (node.is_null and not node.text):
                raise Misfit(node, wanted)
            items = node.items if node.items is not None else _listed(node, wanted.item_type)
            if len(items) < (wanted.min_length or 0):
                raise Misfit(node, wanted)
            values = [convert(item, wanted.item_type) for item in items]
            return values if isinstance(wanted, types.ListType) else tuple(values)
        case types.TupleType(item_types=each) if node.items is not None and len(node.items) == len(each):
            return tuple(map(convert, node.items, each))
        case types.StructType(cls=struct) if node.pairs is not None:
            fields = fields_of(struct)
            for key, _ in node.pairs:
                if key.text not in fields:
                    raise Misfit(key, types.LiteralType(tuple(fields)))
            return struct(
                **{str(key.text): convert(value, fields[str(key.text)].type) for key, value in node.pairs}
            )
        case types.DictType() if node.pairs is not None:
            return {
                convert(key, wanted.key_type): convert(value, wanted.value_type) for key, value in node.pairs
            }
    if node.text is None or node.is_null or (value := _scalar(node.text, wanted)) is None:
        raise Misfit(node, wanted)
    return value


def describe(wanted: types.Type) -> str:
    match wanted:
        case types.Metadata(type=inner):
            return describe(inner)
        case types.UnionType(types=choices):
            return " or ".join(
                describe(choice) for choice in choices if not isinstance(choice, types.NoneType)
            )
        case types.LiteralType(values=values):
            *most, last = map(str, values)
            return f"{', '.join(most)} or {last}" if most else last
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return f"a list of {describe(item)}"
        case types.TupleType(item_types=each):
            return f"a list of {len(each)}, each {describe(each[0])}"
        case types.IntType() | types.FloatType():
            bounds = {"above": wanted.gt, "from": wanted.ge, "below": wanted.lt, "up to": wanted.le}
            said = [
                f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None and bound < 2**62
            ]
            noun = "a whole number" if isinstance(wanted, types.IntType) else "a number"
            return f"{noun} {' and '.join(said)}".strip()
        case types.DictType() | types.StructType():
            return "a mapping"
    return "true or false" if isinstance(wanted, types.BoolType) else "text"


def words_of(wanted: types.Type) -> list[str]:
    """The fixed words that a type takes."""
    if isinstance(wanted, types.UnionType):
        return [word for choice in wanted.types for word in words_of(choice)]
    return list(map(str, wanted.values)) if isinstance(wanted, types.LiteralType) else []


def _first_fit(node: Node, wanted: types.Type, choices: tuple[types.Type, ...]) -> Any:
    real = [choice for choice in choices if not isinstance(choice, types.NoneType)]
    if node.is_null and len(real) < len(choices):
        return None
    for choice in real:
        try:
            return convert(node, choice)
        except Misfit as misfit:
            if misfit.node is not node:  # The shape was right, and something within it is wrong.
                raise
    raise Misfit(node, wanted)


def _listed(node: Node, item: types.Type) -> list[Node]:
    """One value will do for a list. Fixed words may also be joined by commas, which levels may hold."""
    if node.text and words_of(item):
        return [node._replace(text=word.strip()) for word in node.text.split(",")]
    return [node]


def _scalar(text: str, wanted: types.Type) -> Any:
    match wanted:
        case types.StrType():
            return text
        case types.BoolType():
            return _TRUTHS.get(text.lower())
        case types.LiteralType(values=values):
            return next((value for value in values if str(value) == text), None)
        case types.IntType() | types.FloatType():
            number = _number(text, whole=isinstance(wanted, types.IntType))
            if (
                number is None
                or (wanted.gt is not None and number <= wanted.gt)
                or (wanted.ge is not None and number < wanted.ge)
            ):
                return None
            if (wanted.lt is not None and number >= wanted.lt) or (
                wanted.le is not None and number > wanted.le
            ):
                return None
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
