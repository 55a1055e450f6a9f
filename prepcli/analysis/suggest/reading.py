"""The recipe's `read` section, which grows as suspects are found and settled."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from prepcli.analysis.profile.measure import Measured, hidden_type
from prepcli.analysis.profile.result import Suspect
from prepcli.analysis.suggest.advice import Advice
from prepcli.data.messages import listed, quoted
from prepcli.data.values.numbers import PATTERNS, parse_numbers
from prepcli.engine.survey import Survey

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
# Beside these, NA is Namibia or North America.
_PLACES = {"AF", "BR", "BW", "CN", "DE", "EU", "FR", "GB", "JP", "US", "ZA"}


class ReadSection:
    """Each `learn` method says whether it changed anything, so that the table must be looked at again."""

    def __init__(self, flags: Mapping[str, Any], typed: Collection[str], target: str | None) -> None:
        """`typed` are the columns whose type the flags declare."""
        self.options = {name: Advice(name, value, "As on the command line.") for name, value in flags.items()}
        self.typed = set(typed)
        self.types: dict[str, Advice] = {}  # These three are by column.
        self.markers: dict[str, Advice] = {}
        self.checks: dict[str, Advice] = {}  # Steps for `prepare`.
        self._target = target
        self._guesses: list[str] = []
        self._blanked: dict[str, list[str]] = {}  # The columns in which some values are taken for gaps.
        self._searched: set[str] = set()  # For sentinels; a second search would peel off real values.

    def values(self) -> dict[str, Any]:
        found = {name: advice.value for name, advice in self.options.items()}
        given = found.get("missing", {})
        found["missing"] = given | {n: [*given.get(n, ()), *each.value] for n, each in self.markers.items()}
        found["types"] = found.get("types", {}) | {name: each.value for name, each in self.types.items()}
        return {name: value for name, value in found.items() if value != {}}

    def warnings(self) -> list[str]:
        """What the user should look at."""
        blanked = [
            f"{values} is taken for a gap in {listed(names, 3)}" for values, names in self._blanked.items()
        ]
        return [*self._guesses, *blanked]

    def learn_doubts(self, survey: Survey, doubts: Mapping[str, Sequence[Suspect]]) -> bool:
        before = self.values()
        orders = {column.schema.dates for column in survey.inputs.values() if column.kind == "date"} - {None}
        for name, suspect in ((name, each) for name, found in doubts.items() for each in found):
            evidence = survey.loaded.evidence[name]
            if suspect.kind == "offsets":
                self._option("timezone", "UTC", f"Times in {quoted(name)} have several offsets.")
                if "none" in suspect.values:
                    self._guess(
                        "naive_times", "local", f"times in {quoted(name)} with no offset may be in UTC"
                    )
            elif suspect.kind == "century":
                self._guess("years_from", int(suspect.values[0]), f"years in {quoted(name)} have two digits")
            elif suspect.kind == "decimal_mark":
                self._guess("decimal", suspect.values[0], f"numbers in {quoted(name)} fit the other mark too")
            elif len(orders) > 1 or (evidence.day_first and evidence.month_first):
                self._type(name, "text", "Dates in this file are in both orders, so these cannot be read.")
            else:
                self._guess("dates", suspect.values[0], f"dates in {quoted(name)} fit the other order too")
        return self.values() != before

    def learn_cells(self, survey: Survey, columns: Mapping[str, Measured]) -> bool:
        """From the whole table, as one unreadable cell in any part would stop the fit."""
        before = self.values()
        for name, each in columns.items():
            profile = each.profile
            words = profile.suspect("marker") or profile.suspect("bad_values") or profile.suspect("mixed")
            if profile.suspect("date_number") and name != self._target:
                self._type(name, "date", "Dates written as numbers.")
            if profile.type == "text" and name not in self.typed:
                self._retype(each, words, survey)
            elif profile.type == "text" or not words:
                continue
            elif not words.more:
                self._mark(name, words)
            elif profile.type == "number":
                mark = survey.loaded.blocks[0].origin.marks.get(each.column.slot)
                pattern = PATTERNS["comma" if mark == "comma" else "point"]
                why = f"{quoted(name)} has too many stray words to list, so what is no number is blanked."
                options = {"columns": [name], "pattern": pattern, "otherwise": "missing"}
                self.checks[name] = Advice("require", options, why)
            else:
                self._type(name, "text", "Too many of the cells are of no one type.")
        return self.values() != before

    def learn_gaps(self, train: Mapping[str, Measured]) -> bool:
        """From train alone, as these are judgements of values."""
        before = self.values()
        for name, each in train.items():
            if (found := each.profile.suspect("sentinel")) and name not in self._searched:
                self._searched.add(name)
                self._mark(name, found)
            elif found := each.profile.suspect("marker_level"):
                self.markers[name] = _level_or_gap(each, found.values)
        return self.values() != before

    def _retype(self, each: Measured, words: Suspect | None, survey: Survey) -> None:
        name = each.profile.name
        kind = hidden_type(survey.loaded.evidence[name]) if words else _stored_as_text(each, survey)
        if kind is None or (kind == "date" and name == self._target):  # A target cannot hold dates.
            return
        if words is None:
            self._type(name, kind, "The file stores these as text.")
            return
        values = (each.profile.distinct or 0) - len(words.values)
        # With few numbers, as in 0, 1, 2, 3+, the words are levels like them.
        if words.kind == "marker" or (not words.more and values > 20 and words.rows <= 0.2 * each.size):
            self._type(name, kind, "But for the gap markers.")
            self._mark(name, words)

    def _mark(self, name: str, found: Suspect) -> None:
        why = {
            "sentinel": "These lie apart from all other values, so they stand for gaps.",
            "marker": "Markers for gaps.",
        }.get(found.kind, "CHECK: these cannot be read, so they are taken for gaps. Better mend them.")
        if found.kind != "marker":
            self._blanked.setdefault(listed(map(quoted, found.values), 3), []).append(quoted(name))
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


def _level_or_gap(each: Measured, held: Sequence[str]) -> Advice:
    others = [level.value for level in each.levels if level.value not in held]
    are_places = all(len(other) == 2 for other in others) and not _PLACES.isdisjoint(others)
    gaps = [marker for marker in held if marker != "None" and not (marker == "NA" and are_places)]
    if not gaps:
        return Advice(each.profile.name, [], f"Here {listed(map(quoted, held))} is a level, and no gap.")
    why = 'Gaps. Encoding keeps them apart, so nothing is lost if they mean "has none".'
    return Advice(each.profile.name, gaps, why)


def _stored_as_text(each: Measured, survey: Survey) -> str | None:
    """Parquet's text is text to the reader, whatever it spells."""
    cells = [level.value for level in each.levels if level.value not in each.column.schema.levels]
    if survey.loaded.evidence[each.profile.name].types != {pl.String()} or len(cells) <= 20:
        return None
    if all(map(_ISO.fullmatch, cells)):
        return "date"
    text = pl.Series(cells)
    are_codes = text.str.contains(r"^(?:0[0-9]|\+|[0-9]{16})").any()
    return None if are_codes or parse_numbers(text, "point").has_nulls() else "number"
