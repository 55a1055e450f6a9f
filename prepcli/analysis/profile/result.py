"""The result of `profile`, as `--json` prints it and the report draws it."""

from typing import Literal

from msgspec import Struct, field

from prepcli.analysis import AnalysisResult
from prepcli.data.settings import ColumnType, Task

SuspectKind = Literal[
    "empty",
    "constant",
    "id",
    "code",  # Categories stored as numbers.
    "sentinel",  # A number such as 999 that may be a missing-value marker.
    "marker",  # Text such as **** that may be one.
    "marker_level",  # NA or the like among text, which may be a missing value or a category.
    "bad_values",
    "mixed",  # Partly numbers or dates, and partly words.
    "units",  # Numbers with a unit or a multiple, such as 72,5 kg or 3.31B.
    "spellings",
    "day_order",
    "century",
    "decimal_mark",
    "offsets",
    "date_number",  # Dates stored as numbers, such as 20240131.
    "copy",  # A duplicate of an earlier column.
]


class CategoryCount(Struct):
    value: str
    count: int


class Histogram(Struct):
    """A bin includes its lower edge, and the last bin its upper edge too."""

    edges: list[float]
    counts: list[int]


class NumberProfile(Struct):
    min: float
    q1: float
    median: float
    q3: float
    max: float
    mean: float | None  # These three are None if the values are too large to compute them.
    deviation: float | None
    skew: float | None
    zeros: int
    whole: bool
    outliers: int  # More than 1.5 IQR beyond a quartile.
    far_outliers: int  # More than 3.
    histogram: Histogram
    variance_share: float | None = None  # Of the sum over the number columns, apart from the target and ids.


class DateProfile(Struct):
    min: str
    max: str
    timed: bool  # Some have a time of day.
    in_order: bool  # No row is earlier than the one above it.
    histogram: Histogram  # Its edges are seconds since 1970.


class TextProfile(Struct):
    """Means over a sample of the non-missing values."""

    characters: float
    words: float
    separator: str | None = None  # Given if the values look like lists of tags.
    markup: bool = False  # Some contain HTML or links.
    unspaced: bool = False  # Most are in a script that puts no spaces between words.


class Suspect(Struct):
    """A possible problem in a column."""

    kind: SuspectKind
    message: str  # It follows the column's name.
    values: list[str] = field(default_factory=list)
    rows: int = 0
    more: int = 0  # The values that are not listed.


class TargetByMissing(Struct):
    """The target's mean, or the share of `Target.rate_of`, in the rows that have a target."""

    missing: float
    present: float
    rows: int  # Those where the column is missing.


Measure = Literal["correlation", "correlation_ratio", "cramers_v"]
_MEASURE_NAMES = {
    "correlation": "correlation",
    "correlation_ratio": "correlation ratio",
    "cramers_v": "Cramér's V",
}
RELATION_SAMPLE = 20_000


class Relation(Struct):
    """How strongly a column alone is related to the target, from 0 to 1. Only a correlation has a sign."""

    measure: Measure
    value: float
    rows: int  # Those that it was measured on.
    significant: bool  # An unrelated column would score as high less than 1% of the time.

    def text(self) -> str:
        """The measure's name, for a person to read after the value."""
        return _MEASURE_NAMES[self.measure] + ", may be chance" * (not self.significant)


class ColumnProfile(Struct):
    name: str
    type: ColumnType
    gaps: int  # The missing values.
    bad: int  # Values that cannot be parsed as its type. No other statistic counts them.
    distinct: int | None  # Of the non-missing values. None for lists and structs.
    top: list[CategoryCount] = field(default_factory=list)  # The most frequent values, in that order.
    numbers: NumberProfile | None = None
    dates: DateProfile | None = None
    text: TextProfile | None = None
    target: TargetByMissing | None = None
    suspects: list[Suspect] = field(default_factory=list)
    relation: Relation | None = None

    def suspect(self, kind: SuspectKind) -> Suspect | None:
        return next((each for each in self.suspects if each.kind == kind), None)

    def markers(self) -> int:
        """How many values were not read as missing but may stand for it, such as a category NA, or 999."""
        rows = [each.rows for each in self.suspects if each.kind in ("marker", "marker_level", "sentinel")]
        return max(rows, default=0) if self.type == "text" else sum(rows)  # In text, the kinds overlap.

    def is_label(self) -> bool:
        """Whether its numbers seem to be ids, codes or dates, whose digits are not grouped in thousands."""
        own = self.numbers  # Not every code is a suspect: a target never is. But most have one length.
        if own and own.whole and own.min >= 0 and len(f"{own.min:.0f}") == len(f"{own.max:.0f}"):
            return True
        return any(each.kind in ("id", "code", "date_number") for each in self.suspects)


class Target(Struct):
    name: str
    task: Task
    gaps: int
    classes: list[CategoryCount] = field(default_factory=list)  # The largest, most frequent first.
    rate_of: str | None = None  # The smaller of two classes, or the largest of more.


class Profile(AnalysisResult):
    files: list[str]
    rows: int
    duplicates: int  # Rows that are equal to an earlier one in every column.
    duplicates_but_for_ids: int  # Likewise, leaving out the columns that look like ids.
    columns: list[ColumnProfile]
    target: Target | None = None
    report: str | None = None

    def size(self, column: ColumnProfile) -> int:
        """The number of values that a column's statistics are of."""
        return self.rows - column.gaps - column.bad

    def relations(self) -> list[tuple[str, Relation]]:
        """By column, strongest first. Those that may be chance come last."""
        pairs = [(column.name, column.relation) for column in self.columns if column.relation]
        return sorted(pairs, key=lambda pair: (not pair[1].significant, -abs(pair[1].value)))

    def target_by_missing(self) -> list[tuple[str, TargetByMissing]]:
        """By column, with the largest differences first, weighted by the rows on their smaller side."""
        rates = {column.name: column.target for column in self.columns if column.target}
        weights = {name: min(each.rows, self.rows - each.rows) ** 0.5 for name, each in rates.items()}
        return sorted(
            rates.items(), key=lambda pair: -abs(pair[1].missing - pair[1].present) * weights[pair[0]]
        )
