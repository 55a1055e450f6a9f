"""The results of `explain`, `diff` and `pack`, as blocks for a person to read."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Any

from prepcli.cli.results import View, heading, notes, overflow
from prepcli.cli.terminal import Grid, Paragraph, truncated
from prepcli.data.messages import counted, figure, listed, term

if TYPE_CHECKING:
    from prepcli.analysis.diff import Diff, OptionChange, ValueChange
    from prepcli.api.packing import Packed
    from prepcli.engine import Explanation
    from prepcli.recipe.manifest import Manifest

_DIGEST_LENGTH, _MOST_TABLE_ROWS = 16, 20
_MOST_NAMES, _MOST_LINES, _LONGEST_VALUE = 12, 15, 24
_LONGEST_PLACE = 60
_MOST_OF_A_STEP = 3  # Or one encoder's categories would hide every other step.


def explain_view(found: "Explanation", most: int) -> View:
    """Lists are cut to `most` items."""
    roles = [f"{role} {name}" + f" ({found.task})" * (role == "target") for role, name in found.roles.pairs()]
    yield Paragraph("; ".join([f"Fitted on {counted(found.train_rows, 'row')}", *roles]))
    if found.history:
        yield Paragraph(f"apply needs as --history {found.history}")
    if found.steps:
        yield from heading("Steps")
    for step in found.steps:
        options = step.options.get("mapping", step.options)
        words = [listed(step.columns, most), options and f"({_formatted(options, most)})"]
        if step.makes not in ([], step.columns):
            words.append(f"-> {listed(step.makes, most)}")
        yield Paragraph(" ".join(filter(None, words)), "cyan", step.step, indent=2, hanging=4)
        if step.table:
            yield from _table(step.learned, step.table, max(most, _MOST_TABLE_ROWS))
        else:
            yield from _parameters(step.step, step.learned, most)
    rows = []
    for output in found.outputs:
        lineage = " > ".join(filter(None, [listed(output.inputs, 3), *output.steps]))
        kind = output.role or term(output.type) + f" x {output.columns:,}" * (output.columns > 1)
        rows.append([output.name, kind, lineage + ", unchanged" * (not output.steps)])
    yield from (*heading("Outputs"), Grid(rows))
    if found.manifest:
        yield from _manifest(found.manifest, most)


def _manifest(manifest: "Manifest", most: int) -> View:
    yield from heading("Made by " + ", ".join(f"{name} {own}" for name, own in manifest.versions.items()))
    states = {"state": manifest.state, "layout of": manifest.layout_from, "packed from": manifest.packed_from}
    rows = [[what, "", digest[:_DIGEST_LENGTH]] for what, digest in states.items() if digest]
    files = {
        "recipe": [manifest.recipe] if manifest.recipe else [],
        "input": manifest.inputs,
        "side table": manifest.side_tables,
    }
    for what, own in files.items():
        rows += [[what, each.name, (each.sha256 or "")[:_DIGEST_LENGTH]] for each in own[:most]]
    yield from (Grid(rows), *overflow(len(manifest.inputs), most, 2))


def _table(params: dict[str, Any], rows: list[dict[str, Any]], most: int) -> View:
    single = {name: value for name, value in params.items() if not isinstance(value, list | dict)}
    yield Paragraph(_formatted(_worded(single), most), indent=6)
    cells = [
        [f"{value:.4f}" if isinstance(value, float) else str(value) for value in row.values()]
        for row in rows[:most]
    ]
    header, *cells = ([" " * 6 + label, *rest] for label, *rest in (list(rows[0]), *cells))
    yield Grid(cells, range(1, len(header)), header)
    yield from overflow(len(rows), most, 6)


def _parameters(step: str, params: Any, most: int) -> View:
    from prepcli.steps.registry import step_type

    if params is None:
        return
    for name, value in (params if isinstance(params, dict) else {"value": params}).items():
        if value and name in getattr(step_type(step).params_type, "listed_in_full", ()):
            yield Paragraph(f"{name}:", "dim", indent=6)
            yield from (Paragraph(f"{old} -> {new}", indent=8) for old, new in value.items())
            continue
        label = f"{term(name)}:"
        if value and isinstance(value, list) and isinstance(value[0], dict):
            for record in value[:most]:
                yield Paragraph(_formatted(_worded(record), most, nested=True), "dim", label, 6)
            yield from overflow(len(value), most, 6, label)
        elif name == "types" and isinstance(value, dict):  # Those of a side table's columns.
            types = {column: term(str(kind)) for column, kind in value.items()}
            yield Paragraph(_formatted(types, most, nested=True), "dim", label, 6)
        else:
            yield Paragraph(_formatted(value, most, nested=isinstance(value, dict)), "dim", label, 6)


def _worded(record: dict[str, Any]) -> dict[str, Any]:
    """Only a record's own keys are the state's. Those further in may be the user's names."""
    return {term(key): value for key, value in record.items()}


def _formatted(value: Any, most: int, nested: bool = False) -> str:
    if isinstance(value, dict):
        entries = islice(value.items(), most)
        text = ", ".join(
            f"{_formatted(key, most, True)}: {_formatted(each, most, True)}" for key, each in entries
        )
        text += f", and {len(value) - most:,} more" * (len(value) > most)
        return f"{{{text}}}" if nested else text or "none"
    if isinstance(value, list | tuple):
        text = listed((_formatted(each, most, True) for each in value), most)
        return f"[{text}]" if nested else text or "none"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    if isinstance(value, float):
        return figure(value).replace(",", "")  # Commas separate the items here.
    text = str(value)
    return f'"{text}"' if nested and (not text or ", " in text or ": " in text) else text


def diff_view(found: "Diff") -> View:
    yield Paragraph(f"Fitted on {found.train_rows[0]:,} and {counted(found.train_rows[1], 'row')}")
    retyped = [f"{name} ({term(old)} -> {term(new)})" for name, (old, new) in found.retyped.items()]
    columns = {"added:": found.added, "dropped:": found.dropped, "moved:": found.moved, "retyped:": retyped}
    columns["redefined:"] = found.redefined
    if any(columns.values()):
        yield from (*heading("Columns"), *_labelled(columns, 2))
    yield from heading("Codes") if found.codes else ()
    for codes in found.codes[:_MOST_LINES]:
        renumbered = [f"{name} ({old} -> {new})" for name, (old, new) in codes.renumbered.items()]
        yield Paragraph(listed(codes.columns), "cyan", codes.step, 2)
        yield from _labelled({"renumbered:": renumbered, "added:": codes.added, "dropped:": codes.dropped}, 4)
    yield from overflow(len(found.codes), _MOST_LINES, 2)
    yield from heading("Options") if found.options else ()
    for each in found.options[:_MOST_LINES]:
        change = f"{each.option}: {_setting(each, each.old)} -> {_setting(each, each.new)}"
        whole = "added" if each.old is None else "dropped"
        yield Paragraph(
            change if each.option else whole, "cyan", f"{truncated(each.where, _LONGEST_PLACE)}:", 2
        )
    yield from overflow(len(found.options), _MOST_LINES, 2)
    seen: Counter[tuple[str, ...]] = Counter()
    shown: list[ValueChange] = []
    for value in found.values:
        seen[step := (value.step, *value.columns)] += 1
        if seen[step] <= _MOST_OF_A_STEP and len(shown) < _MOST_LINES:
            shown.append(value)
    if rows := [
        [
            value.step,
            *(truncated(text, _LONGEST_VALUE) for text in (listed(value.columns, 1), term(value.name))),
            *(truncated(_formatted(own, 2), _LONGEST_VALUE) for own in (value.old, value.new)),
            "" if value.moved is None else f"{value.moved:.1%}",
        ]
        for value in shown
    ]:
        yield from (*heading("Fitted values"), Grid(rows, (3, 4, 5), ["", "", "", "old", "new", "moved"]))
        yield from overflow(len(found.values), len(shown), 2)
    yield ""
    if found.same_layout:
        yield Paragraph("the columns and codes are the same", "bold green", "Same layout:")
    else:
        yield Paragraph(
            "a model that was trained with the old state must be trained again", "bold red", "Changed layout:"
        )


def _setting(change: "OptionChange", value: Any) -> str:
    if change.where == "split" and value is None:
        return "none"
    return term(value) if change.option == "type" and isinstance(value, str) else _formatted(value, 4, True)


def _labelled(lists: dict[str, list[str]], indent: int) -> View:
    for label, names in lists.items():
        if names:
            yield Paragraph(listed(names, _MOST_NAMES), "yellow", label, indent)


def pack_view(found: "Packed") -> View:
    yield from (Paragraph(listed(found.files), "bold green", "Wrote"), *notes([], found.warnings))
