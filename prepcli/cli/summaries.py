"""The summary of a run, for a person to read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prepcli.cli.terminal import one_line, show_json, table, tell, wrapped
from prepcli.data.messages import counted, listed

if TYPE_CHECKING:
    from prepcli.engine.summary import Change, Summary

_MOST_LINES = 6  # Per step and event; beyond it, the columns share a line.
_MOST_NOTES = 20


def print_summary(summary: "Summary", as_json: bool, quiet: bool) -> None:
    if as_json:
        show_json(summary)
    elif not quiet:
        tell("\n".join(_lines(summary)))
    print_notes([] if quiet or as_json else summary.notices, summary.warnings)


def print_notes(notices: list[str], warnings: list[str]) -> None:
    for label, notes in (("notice", notices), ("warning", warnings)):
        for note in notes[:_MOST_NOTES]:
            tell(f"{label}: {one_line(note)}")
        if len(notes) > _MOST_NOTES:
            tell(f"{label}: and {len(notes) - _MOST_NOTES:,} more, which --json lists")


def _lines(summary: "Summary") -> Iterator[str]:
    split = getattr(summary, "split", "none")
    yield f"Read {counted(summary.rows_read, 'row')}" + ("" if split == "none" else f"; split: {split}")
    rows = [(f"made: {step}", f"{count:,}") for step, count in summary.rows_made.items()]
    rows += [(part, f"{count:,}") for part, count in summary.rows.items()]
    rows += [(f"left out: {cause}", f"{count:,}") for cause, count in summary.left_out.items()]
    rows += [
        (f"fold-{number}", " + ".join(f"{count:,}" for count in fold.values()))
        for number, fold in enumerate(getattr(summary, "folds", []), 1)
    ]
    yield from table(rows, right=[1])
    if summary.changes:
        yield "Steps"
        yield from _changes(summary)
    if summary.features:
        yield f"{counted(len(summary.features), 'feature')}" + (
            "" if summary.text_features or summary.gap_features else ", all numbers with no gaps"
        )
    if summary.text_features:
        yield wrapped(f"still text or dates: {listed(summary.text_features)}", "  ")
    if summary.gap_features:
        yield wrapped(
            f"still with gaps: {listed(f'{name} ({n:,})' for name, n in summary.gap_features.items())}", "  "
        )
    if files := [name for name in summary.files if name != "-"]:
        yield wrapped(f"Wrote {listed(files)}")


def _changes(summary: "Summary") -> list[str]:
    parts = [
        part for part in ("all", *summary.rows) if any(part in change.rows for change in summary.changes)
    ]
    alike: dict[tuple[str, str], list[Change]] = {}
    for change in summary.changes:
        alike.setdefault((change.step, change.event), []).append(change)
    rows = [["", "", "", *parts]] if len(summary.rows) > 1 or "all" in parts else []
    for (step, event), changes in alike.items():
        for group in [changes] if len(changes) > _MOST_LINES else [[change] for change in changes]:
            names = [name for change in group for name in change.columns]
            totals = [sum(change.rows.get(part, 0) for change in group) for part in parts]
            label = ", ".join(names) if len(names) < 3 else counted(len(names), "column")
            rows.append([step, label, event, *(f"{total:,}" if total else "." for total in totals)])
    return table(rows, right=range(3, 3 + len(parts)))
