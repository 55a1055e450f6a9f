"""The step reference and the recipe's JSON Schema, both from the steps' definitions."""

import inspect
from typing import Any

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import ReadOptions, SplitMethod, SplitOptions, Task, WriteOptions
from prepcli.recipe.loading import nearest_step
from prepcli.recipe.model import Roles
from prepcli.recipe.yaml_nodes import bounds_of, describe_type, fields_of
from prepcli.steps.base import ColumnStep, Invertible, RowStep, ShapeStep, Syntax
from prepcli.steps.registry import family, is_step, step_names, step_type


class OptionEntry(Struct):
    name: str
    takes: str
    required: bool
    default: str | None


class StepEntry(Struct):
    name: str
    family: str
    summary: str
    text: list[str]
    traits: list[str]
    options: list[OptionEntry]
    example: str
    appendix: str | None


def entries() -> list[StepEntry]:
    return [entry(name) for name in step_names()]


def entry(name: str) -> StepEntry:
    if not is_step(name):
        raise UsageError(f"there is no step {quoted(name)}", hint=nearest_step(name))
    step = step_type(name)
    text = [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(step.__doc__ or "").split("\n\n")]
    kinds = "any column" if issubclass(step, ShapeStep) or len(step.takes) > 3 else ", ".join(step.takes)
    traits = [f"takes {'the columns that it names' if Syntax.OWN_COLUMNS in step.syntax else kinds}"]
    traits += ["row step"] * issubclass(step, RowStep) + ["invertible"] * issubclass(step, Invertible)
    options = [
        OptionEntry(option, describe_type(field.type), field.required, _formatted(field.default))
        for option, field in fields_of(step).items()
        if Syntax.MAPPING not in step.syntax
    ]
    summary = text[0].partition(". ")[0].rstrip(".") + "."
    return StepEntry(name, family(name), summary, text, traits, options, step.example, step.appendix())


def _formatted(default: Any) -> str | None:
    if default is None or default is NODEFAULT:
        return None
    if isinstance(default, tuple):
        return f"[{', '.join(str(_formatted(each)) for each in default)}]"
    if isinstance(default, bool):
        return str(default).lower()
    return f"{default:g}" if isinstance(default, float) else str(default)


Schema = dict[str, Any]

# An editor's YAML parser makes numbers and booleans of scalars that a recipe takes as typed.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_NULL: Schema = {"type": "null"}
_SELECTOR: Schema = {
    "anyOf": [_TEXT, {"type": "array", "items": _TEXT}],
    "description": "Names, patterns or types.",
}


def recipe_schema() -> Schema:
    steps = {each.name: {"description": "\n\n".join(each.text), **_step(each.name)} for each in entries()}
    bare = [name for name in steps if not _required(name)]
    item, items = {"$ref": "#/$defs/item"}, {"$ref": "#/$defs/items"}
    entry = {"type": "object", "additionalProperties": items}
    sections = {
        "task": _schema_of(Task),
        "split": _any({"const": "none"}, _schema_of(SplitMethod), _schema_of(SplitOptions)),
        "read": _schema_of(ReadOptions),
        "write": _schema_of(WriteOptions),
        "prepare": _any(items, _NULL),
        "columns": _any(entry, {"type": "array", "items": entry}, _NULL),
        "finish": _any(items, _NULL),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "prepcli recipe",
        **_closed(_properties(Roles) | sections),
        "$defs": {
            "items": _any({"type": "array", "items": item}, item),
            "item": _any({"enum": bare}, {**_closed(steps), "minProperties": 1}),
        },
    }


def _step(name: str) -> Schema:
    step, required = step_type(name), _required(name)
    options = _properties(step)
    first = next(iter(options.values()), _SELECTOR)
    if Syntax.MAPPING in step.syntax:
        by_column = {"type": "object", "additionalProperties": first}
        return _any(first, by_column) if Syntax.BY_COLUMN in step.syntax else _any(first)
    options |= {} if Syntax.OWN_COLUMNS in step.syntax else {"columns": _SELECTOR}
    options |= {"as": _TEXT} if issubclass(step, ColumnStep) else {}
    return _any(first, {**_closed(options), "required": required}, *[_NULL] * (not required))


def _required(step: str) -> list[str]:
    return [name for name, field in fields_of(step_type(step)).items() if field.required]


def _schema_of(annotation: Any) -> Schema:
    return _schema(types.type_info(annotation))


def _properties(struct: type[Struct]) -> dict[str, Schema]:
    return {name: _schema(field.type) for name, field in fields_of(struct).items()}


def _schema(expected: types.Type) -> Schema:
    match expected:
        case types.Metadata(type=inner):
            return _any(_schema(inner), _NULL)
        case types.UnionType(types=choices):
            return _any(*map(_schema, choices))
        case types.LiteralType(values=values):
            return {"enum": list(values)}
        case types.ListType(item_type=item) | types.VarTupleType(item_type=item):
            return _any({"type": "array", "items": _schema(item)}, _schema(item))
        case types.TupleType(item_types=each):
            return {"type": "array", "items": _schema(each[0]), "minItems": len(each), "maxItems": len(each)}
        case types.StructType(cls=struct):
            return _closed(_properties(struct))
        case types.DictType(value_type=value):
            return {"type": "object", "additionalProperties": _schema(value)}
        case types.IntType() | types.FloatType():
            bounds = {_BOUNDS[name]: bound for name, bound in bounds_of(expected) if bound < 2**53}
            return {"type": "integer" if isinstance(expected, types.IntType) else "number", **bounds}
    return {types.BoolType: {"type": "boolean"}, types.NoneType: _NULL}.get(type(expected), _TEXT)


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _any(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}
