"""The step reference and the recipe's JSON Schema, both from the steps' definitions."""

import inspect
import json
import re
from typing import Any, Literal

from msgspec import NODEFAULT, Struct
from msgspec.json import schema_components

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted, term
from prepcli.data.settings import ReadOptions, SplitMethod, SplitOptions, Task, WriteOptions
from prepcli.recipe.expect import Expect
from prepcli.recipe.loading import nearest_step
from prepcli.recipe.model import AuditOptions, Roles
from prepcli.recipe.yaml_nodes import describe_type, fields_of
from prepcli.steps.base import ColumnStep, Invertible, RowStep, ShapeStep, Step, Syntax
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
    kinds = (
        "any column"
        if issubclass(step, ShapeStep) or len(step.takes) > 3
        else ", ".join(map(term, step.takes))
    )
    traits = [f"takes {'the columns that it names' if Syntax.OWN_COLUMNS in step.syntax else kinds}"]
    traits += ["row step"] * issubclass(step, RowStep) + ["invertible"] * issubclass(step, Invertible)
    options = [
        OptionEntry(option, describe_type(field.type), field.required, _formatted(field.default))
        for option, field in fields_of(step).items()
        if Syntax.MAPPING not in step.syntax
    ]
    summary = re.split(r"(?<!\.\.)\. ", text[0])[0].rstrip(".") + "."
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
_NULL: Schema = {"type": "null"}
_SELECTOR: Schema = {
    "anyOf": [_TEXT, {"type": "array", "items": _TEXT}],
    "description": "Names, patterns or types.",
}


def recipe_schema() -> Schema:
    """msgspec's schemas of the settings and of the steps' options, with a recipe's shorthands added."""
    names = step_names()
    settings = [Roles, Task, Literal["none", SplitMethod] | SplitOptions, ReadOptions, WriteOptions, Expect]
    strict = schema_components([*settings, AuditOptions, *map(step_type, names)], schema_hook=lambda _: _TEXT)
    (roles, task, split, read, write, expect, audit, *refs), structs = json.loads(
        json.dumps(strict), object_hook=_loosened
    )
    roles, *options = (structs.pop(ref["$ref"].removeprefix("#/$defs/")) for ref in (roles, *refs))
    steps = {name: _step(step_type(name), own) for name, own in zip(names, options, strict=True)}
    bare = [name for name, own in zip(names, options, strict=True) if not own["required"]]
    item, items = {"$ref": "#/$defs/item"}, {"$ref": "#/$defs/items"}
    entry = {"type": "object", "additionalProperties": items}
    sections = {
        "prepare": _any(items, _NULL),
        "columns": _any(entry, {"type": "array", "items": entry}, _NULL),
        "finish": _any(items, _NULL),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "prepcli recipe",
        **_closed(
            roles["properties"]
            | {"task": task, "split": split, "read": read, "write": write, "expect": expect, "audit": audit}
            | sections
        ),
        "$defs": {
            **structs,
            "items": _any({"type": "array", "items": item}, item),
            "item": _any({"enum": bare}, {**_closed(steps), "minProperties": 1}),
        },
    }


def _step(step: type[Step], struct: Schema) -> Schema:
    options, about = struct["properties"], {"description": struct.pop("description", "")}
    first = next(iter(options.values()), _SELECTOR)
    if Syntax.STEP_PER_KEY in step.syntax:
        return about | _any(first | {"properties": {"columns": _SELECTOR}})
    if Syntax.MAPPING in step.syntax:
        by_column = {"type": "object", "additionalProperties": first}
        return about | (_any(first, by_column) if Syntax.BY_COLUMN in step.syntax else _any(first))
    options |= {} if Syntax.OWN_COLUMNS in step.syntax else {"columns": _SELECTOR}
    options |= {"as": _TEXT} if issubclass(step, ColumnStep) else {}
    return about | _any(first, struct, *[_NULL] * (not struct["required"]))


def _loosened(schema: Schema) -> Schema:
    """A recipe takes any scalar as text, and one item in place of a list."""
    match schema:
        case {"title": "marker"}:
            return _any(_TEXT, _NULL)
        case {"type": "string"}:
            return schema | _TEXT
        case {"type": "array", "items": dict(item)}:
            return _any(schema, item)
    return schema


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _any(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}
