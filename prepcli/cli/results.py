"""The results of the commands, and errors, as blocks for a person to read."""

import math
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prepcli.cli.terminal import Block, Definitions, Grid, Paragraph, excerpt, truncated
from prepcli.data.errors import PrepcliError
from prepcli.data.messages import counted, event_text, listed, quoted, term

if TYPE_CHECKING:
    from prepcli.analysis.audit.splits import Audit
    from prepcli.analysis.drift.result import Check
    from prepcli.analysis.evaluate import Comparison, Score
    from prepcli.analysis.lint_rules import Lint
    from prepcli.analysis.suggest.advice import Suggestion
    from prepcli.engine import Summary
    from prepcli.recipe.reference import StepEntry

View = Iterator[Block]

_GOOD, _BAD, _WARN, _HINT = "bold green", "bold red", "bold yellow", "cyan"
_MOST_NOTES, _MOST_FINDINGS, _MOST_SCORES = 20, 20, 5
_MOST_CHANGES = 6  # Per step and event. Beyond that, the columns share one line.
_LONGEST_RECIPE_NAME = 22
# For each severity of `check`: its heading, its style, and how many findings are shown.
_SEVERITIES = {
    "drift": ("Drift", "bold magenta", 30),
    "warning": ("Warnings", _WARN, 30),
    "notice": ("Notices", "bold", 8),
}
_METRICS = {
    "roc_auc": "ROC AUC",
    "macro_f1": "Macro F1",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "rmse": "RMSE, lower is better",
    "mae": "MAE, lower is better",
    "r2": "R squared",
}


def heading(text: str) -> list[Block]:
    return ["", Paragraph(text, "bold")]


def overflow(count: int, most: int, indent: int = 0, label: str = "") -> View:
    """The last line of a list that was cut to `most` items."""
    if count > most:
        yield Paragraph(f"and {count - most:,} more, which --json lists", "dim", label, indent)


def _details(details: dict[str, str | None], indent: int = 2, wrap: bool = True) -> View:
    """The lines under a message. `details` maps a label, such as "hint:", to its text."""
    for label, text in details.items():
        if text:
            yield Paragraph(text, _HINT if label == "hint:" else "dim", label, indent, wrap=wrap)


def error_view(error: PrepcliError) -> View:
    for each in getattr(error, "errors", [error]):
        yield Paragraph(each.message, _BAD, "error:", hanging=4, wrap=False)
        yield from _details({"at": each.at}, wrap=False)
        yield from excerpt(each.at, each.message, sys.stderr)
        yield from _details({"hint:": each.hint}, wrap=False)


def notes(notices: list[str], warnings: list[str]) -> View:
    for label, style, texts in (("notice:", "blue", notices), ("warning:", _WARN, warnings)):
        yield from (Paragraph(text, style, label, wrap=False) for text in texts[:_MOST_NOTES])
        yield from overflow(len(texts), _MOST_NOTES, label=label)


def summary_view(summary: "Summary") -> View:
    """For `fit`, `apply` and `invert`."""
    method = getattr(summary, "split", "none")
    read = counted(summary.rows_read, "row") + ("" if method == "none" else f"; split: {method}")
    yield Paragraph(read, "bold", "Read", wrap=False)
    rows = [(f"made: {step}", f"{count:,}") for step, count in summary.rows_made.items()]
    rows += [(split, f"{count:,}") for split, count in summary.rows.items()]
    rows += [(f"left out: {cause}", f"{count:,}") for cause, count in summary.left_out.items()]
    for number, fold in enumerate(getattr(summary, "folds", []), 1):
        rows.append((f"fold-{number}", ", ".join(f"{count:,} {name}" for name, count in fold.items())))
    yield Grid(rows, right=[1])
    if summary.changes:
        yield from (Paragraph("Steps", "bold"), _changes(summary))
    if summary.features:
        kinds = "numeric or categorical" if summary.category_features else "numeric"
        ready = (
            "" if summary.text_features or summary.gap_features else f", all {kinds} with no missing values"
        )
        yield Paragraph(counted(len(summary.features), "feature") + ready, "bold")
    if summary.text_features:
        yield Paragraph(listed(summary.text_features), "yellow", "still text or dates:", 2)
    if summary.gap_features:
        counts = listed(f"{name} ({count:,})" for name, count in summary.gap_features.items())
        yield Paragraph(counts, "yellow", "still with missing values:", 2)
    if files := [name for name in summary.files if name != "-"]:
        yield Paragraph(listed(files), _GOOD, "Wrote")


def _changes(summary: "Summary") -> Grid:
    splits = [name for name in ("all", *summary.rows) if any(name in each.rows for each in summary.changes)]
    by_event = defaultdict(list)
    for change in summary.changes:
        by_event[change.step, change.event].append(change)
    rows = []
    for (step, event), changes in by_event.items():
        for group in [changes] if len(changes) > _MOST_CHANGES else [[change] for change in changes]:
            names = [name for change in group for name in change.columns]
            totals = [sum(change.rows.get(split, 0) for change in group) for split in splits]
            label = ", ".join(names) if len(names) < 3 else counted(len(names), "column")
            counts = (f"{total:,}" if total else "." for total in totals)
            rows.append([step, label, event_text(event), *counts])
    header = ["", "", "", *splits] if len(summary.rows) > 1 or "all" in splits else []
    return Grid(rows, range(3, 3 + len(splits)), header)


def recipe_view(found: "Suggestion") -> View:
    yield found.recipe.removesuffix("\n")


def init_view(found: "Suggestion") -> View:
    rows = f"{counted(found.train_rows, 'train row')} of {found.rows:,}"
    yield Paragraph(f"{found.file}, from {rows}.", _GOOD, "Wrote")
    yield "Read it, then run `prepcli fit` with it."


def check_view(found: "Check", quiet: bool = False) -> View:
    from prepcli.analysis.drift.result import outcome

    findings = list(_findings(found, quiet))
    if findings or not (quiet and found.passed):
        yield from findings
        rows = counted(found.rows, "row")
        yield Paragraph(f"Checked {rows} of {found.file} against {found.train_rows:,} of train")
        is_clean = not found.drifted and any(column.compared != "nothing" for column in found.columns)
        verdict = (_GOOD if is_clean else _WARN, "Passed:") if found.passed else (_BAD, "Failed:")
        yield Paragraph(outcome(found), *verdict)
        if found.report:
            yield Paragraph(found.report, _GOOD, "Wrote")


def _findings(found: "Check", quiet: bool) -> View:
    """The list of problems is never cut, so that one edit can fix them all."""
    if found.problems:
        yield Paragraph("Would stop apply", _BAD)
        for problem in found.problems:
            more = f", and {counted(problem.rows - 1, 'more row')}" if problem.rows > 1 else ""
            yield Paragraph(problem.message, indent=2)
            yield from _details({"at": problem.at and problem.at + more, "hint:": problem.hint}, indent=4)
        yield ""
    for severity, (title, style, most) in _SEVERITIES.items():
        lines = [
            Paragraph(finding.message, _HINT, f"{column.name}:", 2)
            for column in found.columns
            for finding in column.findings
            if finding.level == severity
        ]
        if lines and not (quiet and severity == "notice"):
            yield from (Paragraph(title, style), *lines[:most], *overflow(len(lines), most, 2), "")


def lint_view(found: "Lint") -> View:
    for advice in found.advice:
        yield Paragraph(advice.message, _WARN, "advice:", hanging=4)
        yield from _details({"at": advice.at})
        yield from excerpt(advice.at, advice.message, sys.stdout)
        yield from _details({"why:": advice.reason, "hint:": advice.hint})
        yield ""
    if error := found.fit_error:
        yield Paragraph(error.message, _BAD, "in the data:", hanging=4, wrap=False)
        yield from (*_details({"at": error.at, "hint:": error.hint}, wrap=False), "")
    if found.mistakes:
        return
    if found.untouched:
        yield Paragraph("No step changes these features:", "bold")
        for kind in dict.fromkeys(found.untouched.values()):
            names = [name for name, own in found.untouched.items() if own == kind]
            yield Paragraph(listed(names, 30), _HINT, f"{term(kind)}:", 2)
        yield ""
    count = counted(len(found.advice), "piece of advice", "pieces of advice") if found.advice else "no advice"
    if found.fit_error:
        yield Paragraph(f"`fit` would stop on this data; {count}", _BAD, f"{found.recipe}:")
    else:
        yield Paragraph(f"no mistakes, {count}", _GOOD, f"{found.recipe}:")
    if found.data is None:
        yield Paragraph("Give DATA as well, to check the names and types of the columns.")


def leaks_view(found: "Audit") -> View:
    for each in found.findings[:_MOST_FINDINGS]:
        yield Paragraph(each.message, _BAD, f"{each.check}:", hanging=4)
        yield from (*_details({"see": each.example, "hint:": each.hint}), "")
    yield from overflow(len(found.findings), _MOST_FINDINGS)


def _questions(found: "Audit") -> View:
    from prepcli.recipe.model import json_quoted

    for each in found.questions[:_MOST_FINDINGS]:
        yield Paragraph(each.message, _WARN, "question:", hanging=4)
        yield from (*_details({"see": each.example, "hint:": each.hint}), "")
    yield from overflow(len(found.questions), _MOST_FINDINGS)
    if found.known:
        yield Paragraph(
            listed(dict.fromkeys(n for each in found.known for n in each.subjects)), "bold", "Known:"
        )
    if found.findings or found.questions:
        every = (*found.known, *found.findings, *found.questions)
        names = ", ".join(dict.fromkeys(json_quoted(name) for each in every for name in each.subjects))
        yield Paragraph("To accept what is honest, keep its names in this line of the recipe:")
        yield Paragraph(f"audit: {{known: [{names}]}}", indent=2, wrap=False)


def audit_view(found: "Audit") -> View:
    rows = ", ".join(f"{split} {count:,}" for split, count in found.rows.items())
    yield Paragraph(f"{rows}; split: {found.split}", "bold", "Rows:")
    yield Paragraph(", ".join(found.checks) or "nothing", "bold", "Checked:")
    if found.scores:
        sample = (
            "" if found.sampled_rows == found.rows["train"] else f", in {found.sampled_rows:,} train rows"
        )
        yield from heading(f"Share of the target that one column explains{sample}")
        yield Grid([(name, f"{share:.0%}") for name, share in found.scores.items()][:_MOST_SCORES], right=[1])
    yield from ("", *leaks_view(found), *_questions(found))
    if not found.passed:
        yield Paragraph(counted(len(found.findings), "finding"), _BAD, "Failed:")
    elif found.checks:
        asked = f", but has {counted(len(found.questions), 'question')}" if found.questions else ""
        yield Paragraph(f"found no leak{asked}", _GOOD, "Passed:")
    else:
        yield Paragraph("but nothing could be checked", _WARN, "Passed,")


def compare_view(found: "Comparison") -> View:
    test = f"; {counted(found.test_rows, 'test row')} untouched" if found.test_rows else ""
    rows_used = counted(found.rows_used, "row")
    yield Paragraph(
        f"Target {quoted(found.target)}: {found.folds} folds ({found.split}) of {rows_used}{test}"
    )
    for metric in found.metrics:
        baseline = found.guess[metric].mean
        # Four significant digits of an error, whatever its unit; three decimals of a score.
        digits = max(3 - math.floor(math.log10(baseline or 1)), 0) if metric in ("rmse", "mae") else 3
        rows = []
        for each in found.recipes:
            name = truncated(each.recipe[::-1], _LONGEST_RECIPE_NAME)[::-1]
            rows.append([name, *(_score(scores[metric], digits) for scores in each.scores.values())])
        yield from heading(f"{_METRICS[metric]} (with no features: {baseline:,.{digits}f})")
        yield Grid(rows, range(1, 4), ["", *(f"{model}  " for model in found.recipes[0].scores)])
    yield from ("", Paragraph("Each is the mean ± the standard deviation over the folds.", "dim"))
    if len(found.recipes) > 1:
        yield Paragraph("+ beats the first recipe, and - trails it, by more than that varies by fold.", "dim")


def _score(score: "Score", digits: int) -> str:
    numbers = (f"{n:.2g}" if abs(n) >= 1e9 else f"{n:,.{digits}f}" for n in (score.mean, score.spread))
    sign = " ± " if shutil.get_terminal_size().columns >= 80 else "±"
    return sign.join(numbers) + {"better": " +", "worse": " -", None: "  "}[score.verdict]


def steps_view(found: dict[str, list["StepEntry"]]) -> View:
    steps = found["steps"]
    for family in dict.fromkeys(step.family for step in steps):
        yield Definitions(family, [(step.name, step.summary) for step in steps if step.family == family])


def step_view(step: "StepEntry") -> View:
    yield Paragraph(f"({'; '.join(step.traits)})", "bold", step.name)
    for text in step.text:
        yield from ("", Paragraph(text, hanging=0))
    options = []
    for option in step.options:
        default = "required" if option.required else option.default and f"default {option.default}"
        options.append((option.name, "; ".join(filter(None, [option.takes, default]))))
    if options:
        yield from ("", Definitions("Options (`name: value` sets the first)", options))
    if step.example:
        yield from (*heading("Example"), *(f"  {line}" for line in step.example.splitlines()))
    if step.appendix:
        yield from _appendix(step.appendix)


def _appendix(text: str) -> View:
    """Preformatted text, or Markdown: an introduction, then headings over terms and their descriptions."""
    introduction, *sections = text.split("\n\n### ")
    yield from ("", Paragraph(" ".join(introduction.split()), hanging=0) if sections else text)
    for section in sections:
        title, *lines = filter(None, section.splitlines())
        pairs: list[tuple[str, str]] = []
        for line in lines:
            term, _, words = line.strip().rpartition("  ")
            if pairs and not term:  # The description goes on.
                term, before = pairs.pop()
                words = f"{before} {words}"
            pairs.append((term.strip(), words))
        yield from ("", Definitions(title, pairs))
