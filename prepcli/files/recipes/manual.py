"""The step manual, from the steps' own definitions."""

import inspect
from typing import Any

from msgspec import NODEFAULT, Struct

from prepcli.core.contract import Invertible, RowStep, ShapeStep
from prepcli.core.errors import UsageError
from prepcli.core.words import did_you_mean, quoted
from prepcli.files.recipes.values import describe, fields_of
from prepcli.steps.registry import MODULES, family, step_type


class Option(Struct):
    name: str
    takes: str
    required: bool
    default: str | None


class Entry(Struct):
    name: str
    family: str
    summary: str
    text: list[str]
    traits: list[str]
    options: list[Option]
    example: str
    appendix: str | None


def entries() -> list[Entry]:
    return [entry(name) for name in MODULES]


def entry(name: str) -> Entry:
    if name not in MODULES:
        raise UsageError(
            f"there is no step {quoted(name)}",
            hint=did_you_mean(name, MODULES) or "`prepcli steps` lists them",
        )
    step = step_type(name)
    text = [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(step.__doc__ or "").split("\n\n")]
    kinds = "any column" if issubclass(step, ShapeStep) or len(step.takes) > 3 else ", ".join(step.takes)
    traits = [f"takes {'the columns that it names' if step.names_own_columns else kinds}"]
    traits += ["row step"] * issubclass(step, RowStep) + ["invertible"] * issubclass(step, Invertible)
    options = [
        Option(option, describe(field.type), field.required, _spelt(field.default))
        for option, field in fields_of(step).items()
        if not step.is_mapping
    ]
    appendix = None
    if name == "derive":
        from prepcli.core.expressions.functions import manual

        appendix = manual()
    summary = text[0].partition(". ")[0].rstrip(".") + "."
    return Entry(name, family(name), summary, text, traits, options, step.example, appendix)


def _spelt(default: Any) -> str | None:
    if default is None or default is NODEFAULT:
        return None
    if isinstance(default, tuple):
        return f"[{', '.join(str(_spelt(each)) for each in default)}]"
    if isinstance(default, bool):
        return str(default).lower()
    return f"{default:g}" if isinstance(default, float) else str(default)
