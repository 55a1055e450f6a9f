"""Builds the suggested recipe's `read` section from the suspects in a profile."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from prepcli.analysis.profile.measure import ColumnStats, partial_type
from prepcli.analysis.profile.result import Suspect
from prepcli.analysis.suggest.advice import Advice
from prepcli.data.messages import listed, quoted
from prepcli.data.values.numbers import PATTERNS, parse_numbers
from prepcli.engine import Survey

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
# Beside these, NA is Namibia or North America.
_PLACES = {"AF", "BR", "BW", "CN", "DE", "EU", "FR", "GB", "JP", "US", "ZA"}


class ReadSection:
    """The read options so far. Each `resolve` method returns whether it changed them.

    If it did, the table must be profiled again.
    """

    def __init__(self, given: Mapping[str, Any], typed: Collection[str], target: str | None) -> None:
        """`given` has the command line's read options, and `typed` the columns whose type they declare."""
        self.options = {name: Advice(name, value, "As on the command line.") for name, value in given.items()}
        self.typed = set(typed)
        self.types: dict[str, Advice] = {}  # These three are by column.
        self.markers: dict[str, Advice] = {}
        self.checks: dict[str, Advice] = {}  # Steps for `prepare`.
        self._target = target
        self._guesses: list[str] = []
        self._set_missing: dict[
            str, list[str]
        ] = {}  # The columns, by the values that are treated as missing.
        self._searched: set[str] = set()  # For sentinels; a second search would take real values for markers.

    def values(self) -> dict[str, Any]:
        found = {name: advice.value for name, advice in self.options.items()}
        given = found.get("missing", {})
        found["missing"] = given | {n: [*given.get(n, ()), *each.value] for n, each in self.markers.items()}
        found["types"] = found.get("types", {}) | {name: each.value for name, each in self.types.items()}
        return {name: value for name, value in found.items() if value != {}}

    def warnings(self) -> list[str]:
        """The guesses that the user should check."""
        set_missing = [
            f"{values} is treated as missing in {listed(names, 3)}"
            for values, names in self._set_missing.items()
        ]
        return [*self._guesses, *set_missing]

    def resolve_ambiguous(self, survey: Survey, ambiguities: Mapping[str, Sequence[Suspect]]) -> bool:
        """Add an option for each ambiguity in dates or numbers."""
        before = self.values()
        orders = {column.schema.dates for column in survey.inputs.values() if column.kind == "date"} - {None}
        for name, suspect in ((name, each) for name, found in ambiguities.items() for each in found):
            type_counts = survey.loaded.type_counts[name]
            if suspect.kind == "offsets":
                self._option("timezone", "UTC", f"Times in {quoted(name)} have several offsets.")
                if "none" in suspect.values:
                    ambiguity = f"times in {quoted(name)} with no offset may be in UTC"
                    self._guess("naive_times", "local", ambiguity)
            elif suspect.kind == "century":
                self._guess("years_from", int(suspect.values[0]), f"years in {quoted(name)} have two digits")
            elif suspect.kind == "decimal_mark":
                ambiguity = f"numbers in {quoted(name)} fit the other decimal mark too"
                self._guess("decimal", suspect.values[0], ambiguity)
            elif len(orders) > 1 or (type_counts.day_first and type_counts.month_first):
                self._type(
                    name, "text", "The file mixes day-first and month-first dates, so these stay text."
                )
            else:
                self._guess("dates", suspect.values[0], f"dates in {quoted(name)} fit the other order too")
        return self.values() != before

    def resolve_unparsed(self, survey: Survey, columns: Mapping[str, ColumnStats]) -> bool:
        """Add types and markers for bad values. They come from all rows, since any would stop the fit."""
        before = self.values()
        for name, each in columns.items():
            profile = each.profile
            unparsed = profile.suspect("marker") or profile.suspect("bad_values") or profile.suspect("mixed")
            if profile.suspect("date_number") and name != self._target:
                self._type(name, "date", "Dates written as numbers.")
            if profile.type == "text" and name not in self.typed:
                self._retype(each, unparsed, survey)
            elif profile.type == "text" or not unparsed:
                continue
            elif not unparsed.more:
                self._mark(name, unparsed)
            elif profile.type == "number":
                mark = survey.loaded.blocks[0].origin.marks.get(each.column.slot)
                pattern = PATTERNS["comma" if mark == "comma" else "point"]
                why = f"{quoted(name)} has too many bad values to list, so non-numbers are set to missing."
                options = {"columns": [name], "pattern": pattern, "otherwise": "missing"}
                self.checks[name] = Advice("require", options, why)
            else:
                self._type(name, "text", "Too many values cannot be parsed as one type.")
        return self.values() != before

    def resolve_markers(self, train: Mapping[str, ColumnStats]) -> bool:
        """Add the values that look like missing-value markers. These are inferred from train alone."""
        before = self.values()
        for name, each in train.items():
            if (found := each.profile.suspect("sentinel")) and name not in self._searched:
                self._searched.add(name)
                self._mark(name, found)
            elif found := each.profile.suspect("marker_level"):
                self.markers[name] = _category_or_missing(each, found.values)
        return self.values() != before

    def _retype(self, each: ColumnStats, unparsed: Suspect | None, survey: Survey) -> None:
        name = each.profile.name
        kind = partial_type(survey.loaded.type_counts[name]) if unparsed else _stored_as_text(each, survey)
        if kind is None or (kind == "date" and name == self._target):  # A target cannot be a date.
            return
        if unparsed is None:
            self._type(name, kind, "The file stores these as text.")
            return
        values = (each.profile.distinct or 0) - len(unparsed.values)
        # With few numbers, as in 0, 1, 2, 3+, the words and the numbers are all categories.
        are_few = not unparsed.more and values > 20 and unparsed.rows <= 0.2 * each.size
        if unparsed.kind == "marker" or are_few:
            self._type(name, kind, "Apart from its missing-value markers.")
            self._mark(name, unparsed)

    def _mark(self, name: str, found: Suspect) -> None:
        why = {
            "sentinel": "Far from all other values, so probably missing-value markers.",
            "marker": "Missing-value markers.",
        }.get(found.kind, "CHECK: these cannot be parsed, so they are set to missing. Better fix them.")
        if found.kind != "marker":
            self._set_missing.setdefault(listed(map(quoted, found.values), 3), []).append(quoted(name))
        if earlier := self.markers.get(name):
            why = why if why in earlier.why else f"{earlier.why} {why}"
        self.markers[name] = Advice(name, sorted({*found.values, *(earlier.value if earlier else ())}), why)

    def _type(self, name: str, kind: str, why: str) -> None:
        if kind == "text" or name not in self.typed:
            self.typed.add(name)
            self.types[name] = Advice(name, kind, why)

    def _option(self, name: str, value: str | int, why: str) -> None:
        self.options.setdefault(name, Advice(name, value, why))

    def _guess(self, name: str, value: str | int, ambiguity: str) -> None:
        if name not in self.options:
            self._guesses.append(f"`{name}: {value}` is a guess: {ambiguity}")
            self._option(name, value, f"CHECK: a guess, as {ambiguity}.")


def _category_or_missing(each: ColumnStats, markers: Sequence[str]) -> Advice:
    """Decide which of the default markers in a text column are missing values."""
    others = [category.value for category in each.categories if category.value not in markers]
    are_places = all(len(other) == 2 for other in others) and not _PLACES.isdisjoint(others)
    missing = [marker for marker in markers if marker != "None" and not (marker == "NA" and are_places)]
    if not missing:
        why = f"Here {listed(map(quoted, markers))} is a category, not a missing value."
        return Advice(each.profile.name, [], why)
    why = 'Missing values. They get their own encoding, so nothing is lost if they mean "has none".'
    return Advice(each.profile.name, missing, why)


def _stored_as_text(each: ColumnStats, survey: Survey) -> str | None:
    """The type of a Parquet text column whose values are all ISO dates, or all numbers."""
    values = [
        category.value for category in each.categories if category.value not in each.column.schema.levels
    ]
    if survey.loaded.type_counts[each.profile.name].types != {pl.String()} or len(values) <= 20:
        return None
    if all(map(_ISO.fullmatch, values)):
        return "date"
    text = pl.Series(values)
    are_codes = text.str.contains(r"^(?:0[0-9]|\+|[0-9]{16})").any()
    return None if are_codes or parse_numbers(text, "point").has_nulls() else "number"
