"""The result of a check, as `check --json` prints it and the report draws it."""

from typing import Literal

from msgspec import Struct, field

from prepcli.data.messages import counted
from prepcli.data.settings import ColumnType

Severity = Literal["error", "drift", "warning", "notice"]
SEVERITIES: tuple[Severity, ...] = ("error", "drift", "warning", "notice")  # The most severe first.
FailOn = Literal["error", "drift", "warning"]  # The least severity that fails a check.


class Problem(Struct):
    """Something that would stop `apply`."""

    message: str
    column: str | None = None
    rows: int = 0
    at: str | None = None  # Its first occurrence.
    hint: str | None = None


class Finding(Struct):
    """An error, drift or other change in one column."""

    kind: Literal[
        "missing",
        "bad_values",
        "new_gaps",
        "unmatched",
        "unseen",
        "filled",
        "clipped",
        "out_of_range",
        "gaps",
        "distribution",
    ]
    level: Severity
    message: str  # It follows the column's name.
    rows: int = 0


class DriftBin(Struct):
    """One bin or category, with its share of the non-missing values in train and in the new file."""

    label: str
    train: float
    new: float


class ColumnCheck(Struct):
    name: str
    type: ColumnType
    compared: Literal["values", "levels", "lengths", "gaps", "nothing"]
    status: Severity | Literal["ok"] = "ok"  # The severity of its most severe finding.
    findings: list[Finding] = field(default_factory=list)
    train_gaps: float = 0  # The share of rows with a missing or bad value.
    new_gaps: float | None = None
    train_range: tuple[float, float] | None = None
    new_range: tuple[float, float] | None = None
    bins: list[DriftBin] = field(default_factory=list)


class Check(Struct):
    file: str  # For messages: the first few of `files`.
    files: list[str]
    passed: bool
    rows: int
    train_rows: int
    train_sample: int
    problems: list[Problem]
    drifted: list[str]
    columns: list[ColumnCheck]
    notices: list[str]
    warnings: list[str]  # About the file. Those about a column are among its findings.
    report: str | None = None


def outcome(found: Check) -> str:
    """The result of a check in one line."""
    stops = f"{counted(len(found.problems), 'problem') if found.problems else 'nothing'} would stop apply"
    drift = f"drift in {len(found.drifted):,} of {counted(len(found.columns), 'column')}"
    if not found.drifted:
        is_tested = any(column.compared != "nothing" for column in found.columns)
        drift = "no drift" if is_tested else "drift was not tested"
    has_failed_on_warnings = not (found.passed or found.problems or found.drifted)
    return "there are warnings; " * has_failed_on_warnings + f"{stops}; {drift}"
