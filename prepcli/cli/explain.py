from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, json_option
from prepcli.cli.terminal import show, show_json, table, wrapped
from prepcli.data.messages import counted, listed

if TYPE_CHECKING:
    from prepcli.engine.explain import Explanation


@click.command(epilog="\b\nExample:\n  prepcli explain prepared/state.json income")
@click.argument("state", type=PATH)
@click.argument("column", required=False)
@json_option
def explain(state: str, column: str | None, as_json: bool) -> None:
    """Show what was learned, and where each output comes from.

    With COLUMN, show only what leads to it or from it, at greater length. --json leaves nothing out.
    """
    from prepcli.api import explain_state

    found = explain_state(state, column)
    if as_json:
        show_json(found)
    else:
        show("\n".join(_lines(found, most=8 if column is None else 200)))


def _lines(found: "Explanation", most: int) -> Iterator[str]:
    from prepcli.steps.registry import step_type

    roles = [
        f"{role} {name}" + (f" ({found.task})" if role == "target" else "")
        for role, name in found.roles.pairs()
    ]
    yield wrapped("; ".join([f"Fitted on {counted(found.train_rows, 'row')}", *roles]))
    if found.steps:
        yield "\nSteps"
    for step in found.steps:
        options = step.options.get("mapping", step.options)
        title = f"{step.step} {listed(step.columns, most)}".rstrip() + (
            f" ({_spelt(options, most)})" if options else ""
        )
        yield wrapped(
            title + (f" -> {listed(step.makes, most)}" if step.makes not in ([], step.columns) else ""),
            "  ",
            "    ",
        )
        params = (
            step.learned
            if isinstance(step.learned, dict)
            else {}
            if step.learned is None
            else {"value": step.learned}
        )
        for name, value in params.items():
            if value and name in getattr(step_type(step.step).params_type, "listed_in_full", ()):
                yield f"      {name}:"
                yield from (wrapped(f"{old} -> {new}", "        ") for old, new in value.items())
                continue
            records = value if value and isinstance(value, list) and isinstance(value[0], dict) else [value]
            for each in records[:most]:
                yield wrapped(f"{name}: {_spelt(each, most)}", "      ")
            if len(records) > most:
                yield wrapped(f"{name}: and {len(records) - most:,} more", "      ")
    yield "\nOutputs"
    yield from table(
        [
            [
                output.name,
                output.role or output.type,
                " > ".join(filter(None, [listed(output.inputs, 3), *output.steps]))
                if output.steps
                else f"{output.inputs[0]}, as it came",
            ]
            for output in found.outputs
        ]
    )


def _spelt(value: Any, most: int, nested: bool = False) -> str:
    if isinstance(value, dict):
        text = listed((f"{key}: {_spelt(each, most, True)}" for key, each in value.items()), most)
        return f"{{{text}}}" if nested else text or "none"
    if isinstance(value, list | tuple):
        text = listed((_spelt(each, most, True) for each in value), most)
        return f"[{text}]" if nested else text or "none"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.6g}" if isinstance(value, float) else str(value)
