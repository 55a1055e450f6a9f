"""Builds the suggested recipe's `read` section from the suspects in a profile."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from prepcli.analysis.lineage import name_words
from prepcli.analysis.profile.measure import ColumnStats, partial_type
from prepcli.analysis.profile.result import Suspect
from prepcli.analysis.profile.suspects import MARKER_WORD, marker_dates, units_of
from prepcli.analysis.suggest.advice import Advice
from prepcli.data.batch import Batch
from prepcli.data.messages import listed, quoted
from prepcli.data.values.dates import parse_dates
from prepcli.data.values.durations import parse_durations
from prepcli.data.values.month_names import find_locale, in_english
from prepcli.data.values.numbers import PATTERNS, parse_numbers
from prepcli.data.values.parse import BOOLEAN_WORDS
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import DeclaredTypes, Query, Survey
from prepcli.stats.aggregation import aggregate, concat_lists

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_DURATION = re.compile(r"duration|elapsed|length|runtime|wait|delay|spent|taken|\b(?:lap|pace)\b")
# Beside these, NA is Namibia or North America.
_PLACES = {"AF", "BR", "BW", "CN", "DE", "EU", "FR", "GB", "JP", "US", "ZA"}


class ReadSection:
    """The read options so far. Whenever a `resolve` method changes them, the table must be profiled again."""

    def __init__(self, survey: Survey, given: Mapping[str, Any], target: str | None) -> None:
        """`given` has the command line's read options, which the survey was opened with."""
        self.given, self.target = given, target
        kinds = {name: column.kind for name, column in survey.inputs.items()}
        self.typed = set(DeclaredTypes(survey.recipe, kinds, survey.loaded.table).kinds)
        self.by_column = {option: _as_given(given.get(option, {})) for option in ("types", "missing")}
        self.options = {name: each for name, each in _as_given(given).items() if name not in self.by_column}
        self.checks: dict[str, Advice] = {}  # Steps for `prepare`, by column.
        self._guesses: list[str] = []
        self._set_missing = defaultdict[str, list[str]](list)  # Columns, by the values treated as missing.
        self._searched: set[str] = set()  # For sentinels; a second search would take real values for markers.
        if rows := survey.recipe.read.header_rows:
            self._guess("header_rows", rows, "the row under the header may be data")

    def values(self) -> dict[str, Any]:
        by_column = {option: _values(own) for option, own in self.by_column.items() if own}
        return _values(self.options) | by_column

    def warnings(self) -> list[str]:
        """The guesses that the user should check."""
        set_missing = [
            f"{values} is treated as missing in {listed(names, 3)}"
            for values, names in self._set_missing.items()
        ]
        return [*self._guesses, *set_missing]

    def resolve_ambiguous(self, survey: Survey, ambiguities: Mapping[str, Sequence[Suspect]]) -> None:
        """Add an option for each ambiguity in dates or numbers."""
        orders = {column.schema.dates for column in survey.inputs.values() if column.kind == "date"} - {None}
        for name, suspect in ((name, each) for name, found in ambiguities.items() for each in found):
            type_counts = survey.loaded.type_counts[name]
            if suspect.kind == "offsets":
                why = f"Times in {quoted(name)} have several offsets."
                self.options.setdefault("timezone", Advice("timezone", "UTC", why))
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

    def resolve_unparsed(self, survey: Survey, columns: Mapping[str, ColumnStats]) -> None:
        """Add types and markers for bad values. They come from all rows, since any would stop the fit."""
        for name, each in columns.items():
            profile = each.profile
            unparsed = profile.suspect("marker") or profile.suspect("bad_values") or profile.suspect("mixed")
            if profile.suspect("date_number") and name != self.target:
                self._type(name, "date", "Dates written as numbers.")
            if profile.type == "date" and profile.suspect("sentinel") and name not in self._searched:
                self._mark_dates(each, survey)
            if name not in self.typed and (asked := _type_to_ask_for(each, survey)):
                if name != self.target or asked[0] == "number":
                    self._type(name, *asked)
            elif profile.type == "text" and name not in self.typed:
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

    def resolve_markers(self, train: Mapping[str, ColumnStats]) -> None:
        """Add the values that look like missing-value markers. These are inferred from train alone."""
        for name, each in train.items():
            if (found := each.profile.suspect("sentinel")) and name not in self._searched:
                self._searched.add(name)
                self._mark(name, found)
            elif found := each.profile.suspect("marker_level"):
                self._add_markers(name, *_category_or_missing(each, found.values))

    def _mark_dates(self, each: ColumnStats, survey: Survey) -> None:
        """Markers among dates would decide the split, so come from all rows. They are listed as spelled."""
        times = list(marker_dates(each))

        def spellings(batch: Batch) -> list[str]:
            text, dates = batch.columns
            return text.filter(dates.to_physical().is_in(times)).unique().to_list()

        columns: list[tuple[str, ReadAs]] = [(each.name, "text"), (each.name, "date")]
        found = survey.ask({0: Query(lambda context: aggregate(spellings, concat_lists), columns)})[0]
        self._searched.add(each.name)
        self._mark(each.name, Suspect("sentinel", "", sorted(set(found))))

    def _retype(self, each: ColumnStats, unparsed: Suspect | None, survey: Survey) -> None:
        name = each.name
        if units_of(each):  # Its steps make numbers of it.
            if markers := [one.value for one in each.categories if MARKER_WORD.fullmatch(one.value)]:
                self._add_markers(name, markers, "Missing-value markers.")
            return
        kind = partial_type(survey.loaded.type_counts[name]) if unparsed else _stored_as_text(each, survey)
        if kind is None or (kind == "date" and name == self.target):  # A target cannot be a date.
            return
        if unparsed is None:
            self._type(name, kind, "The file stores these as text.")
            return
        values = each.distinct - len(unparsed.values)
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
            self._set_missing[listed(map(quoted, found.values), 3)].append(quoted(name))
        self._add_markers(name, found.values, why)

    def _add_markers(self, name: str, values: list[str], why: str) -> None:
        if earlier := self.by_column["missing"].get(name):
            values, why = [*earlier.value, *values], earlier.why + f" {why}" * (why not in earlier.why)
        self.by_column["missing"][name] = Advice(name, sorted(set(values)), why)

    def _type(self, name: str, kind: str, why: str) -> None:
        if kind == "text" or name not in self.typed:
            self.typed.add(name)
            self.by_column["types"][name] = Advice(name, kind, why)

    def _guess(self, name: str, value: str | int, ambiguity: str) -> None:
        if name not in self.options:
            self._guesses.append(f"`{name}: {value}` is a guess: {ambiguity}")
            self.options[name] = Advice(name, value, f"CHECK: a guess, as {ambiguity}.")


def _as_given(values: Mapping[str, Any]) -> dict[str, Advice]:
    return {name: Advice(name, value, "As on the command line.") for name, value in values.items()}


def _values(advice: Mapping[str, Advice]) -> dict[str, Any]:
    return {name: each.value for name, each in advice.items()}


def _category_or_missing(each: ColumnStats, markers: Sequence[str]) -> tuple[list[str], str]:
    """Which of the default markers in a text column are missing values, and why."""
    others = [category.value for category in each.categories if category.value not in markers]
    are_places = all(len(other) == 2 for other in others) and not _PLACES.isdisjoint(others)
    missing = [marker for marker in markers if marker != "None" and not (marker == "NA" and are_places)]
    if not missing:
        return [], f"Here {listed(map(quoted, markers))} is a category, not a missing value."
    return missing, 'Missing values. They get their own encoding, so nothing is lost if they mean "has none".'


def _type_to_ask_for(each: ColumnStats, survey: Survey) -> tuple[str, str] | None:
    """The type, and the reason, of a column in a spelling that is read only when a type is asked for."""
    counts = survey.loaded.type_counts[each.name]
    if each.column.schema.durations and each.profile.type == "other":
        return "number", "Durations, in seconds."
    # Alone, 12- may be a code. Among plain numbers it is negative.
    signed = counts.numbers + counts.trailing_minus
    if counts.trailing_minus and counts.numbers and signed > 0.95 * counts.cells and not counts.codes:
        return "number", "CHECK: a minus after a number is taken as its sign."
    values = [one.value for one in each.categories if not MARKER_WORD.fullmatch(one.value)]
    if each.profile.type != "text" or not values:
        return None
    text, meanings = pl.Series(values), [BOOLEAN_WORDS.get(value.lower()) for value in values]
    if len(values) > 2 and set(meanings) == {True, False}:
        return "flag", "Several spellings of yes and no."
    if counts.durations and not parse_durations(text).has_nulls():
        may_be_clock = text.str.contains(r"^(?:[01]?\d|2[0-3]):").all()
        if not may_be_clock or _DURATION.search(name_words(each.name)):
            return "number", "Durations, in seconds."
    if len(counts.month_years) == 1 and text.str.contains(r"^\p{L}+\W\d\d$").all():
        return "date", "Months, with two-digit years."
    locale = find_locale(counts.month_words)
    if locale and not parse_dates(in_english(text, locale, has_format=False)).day_first.has_nulls():
        return "date", "Dates with month names in another language."
    return None


def _stored_as_text(each: ColumnStats, survey: Survey) -> str | None:
    """The type of a Parquet text column whose values are all ISO dates, or all numbers."""
    values = [one.value for one in each.categories if one.value not in each.column.schema.levels]
    if survey.loaded.type_counts[each.name].types != {pl.String()} or len(values) <= 20:
        return None
    if all(map(_ISO.fullmatch, values)):
        return "date"
    text = pl.Series(values)
    are_codes = text.str.contains(r"^(?:0[0-9]|\+|[0-9]{16})").any()
    return None if are_codes or parse_numbers(text, "point").has_nulls() else "number"
