"""Features from public holidays. Only `fit` imports the `holidays` library; the state holds the dates."""

import warnings
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Integers, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.errors import RecipeError
from prepcli.data.messages import listed, quoted
from prepcli.data.values.dates import UNITS
from prepcli.stats.aggregation import Fitting, Params, aggregate, concat_lists
from prepcli.stats.timeline import ticks
from prepcli.steps.base import ColumnStep, Traits, Values, require

if TYPE_CHECKING:
    from holidays import HolidayBase

Year = Annotated[int, Meta(ge=1, le=9999)]

_YEARS_BEFORE, _YEARS_AFTER = 1, 10  # A random split can leave the earliest dates out of train.


class HolidayCalendar(Params, frozen=True):
    """`dates` also has the holiday before the first year and the one after the last, if they are known."""

    first_year: Year
    last_year: Year
    dates: list[date]

    @cached_property
    def days(self) -> Integers:
        """Every day of its years, counted from 1970."""
        return np.arange(_day(date(self.first_year, 1, 1)), _day(date(self.last_year, 12, 31)) + 1)

    @cached_property
    def distances(self) -> list[Integers]:
        """For each of `days`, the days to the next holiday and since the last; -1 where there is none."""
        known = np.array(sorted(map(_day, self.dates)), np.int64)
        following = np.append(known, self.days[0] - 1)[known.searchsorted(self.days)]
        previous = np.append(self.days[-1] + 1, known)[known.searchsorted(self.days, "right")]
        return [np.maximum(each, -1) for each in (following - self.days, self.days - previous)]


class Holidays(ColumnStep, frozen=True):
    """Mark public holidays: `c_holiday`, `c_days_to_holiday` and `c_days_since_holiday`, both 0 on a holiday.

    `country` is an ISO 3166 code such as `US`, or a subdivision such as `DE-BY`. The dates come from the
    `holidays` library, and include a weekday on which a weekend's holiday is observed. A timestamp counts
    as its local day, as in `date_parts`.

    The state holds the dates, so `apply` does not change with the library. They cover the years of the
    training set, one before and ten after, as far as the library knows them. Any other date is a bad value.
    `years: [2000, 2040]` gives the first and last year instead; nothing is then learned from the data, so the
    step may go in `prepare`. A distance is missing if no holiday is known on that side.
    """

    example = "columns:\n  signed_up: [holidays: DE-BY]"
    reads = "date"
    takes = ("date",)

    country: str
    years: Annotated[tuple[Year, ...], Meta(min_length=2, max_length=2)] | None = None

    def __post_init__(self) -> None:
        require(not self.years or self.years[0] <= self.years[1], "`years` is the first year, then the last")

    @property
    def traits(self) -> Traits:
        return Traits(fixed=self.years is not None, fixed_by="years")

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [
            OutputColumn(f"{context.name}_holiday", "flag"),
            *(OutputColumn(f"{context.name}_days_{side}_holiday", "number") for side in ("to", "since")),
        ]

    def fit(self, context: Context) -> Fitting[HolidayCalendar]:
        source = _find_country(self.country)
        if self.years:
            first, last = self.years
        elif seen := (yield from aggregate(_extreme_years, concat_lists)):
            first, last = min(seen) - _YEARS_BEFORE, max(seen) + _YEARS_AFTER
        else:
            raise context.empty()
        by_year = _holidays_by_year(source, first - 1, last + 1)
        if not (years := [year for year in by_year if first <= year <= last]):
            raise context.error(f"no holidays of {self.country} are known from {first} to {last}")
        if years[-1] < last:
            context.notice(f"the holidays of {self.country} are known only until the end of {years[-1]}")
        inside = [day for year in years for day in by_year[year]]
        dates = [*by_year.get(first - 1, [])[-1:], *inside, *by_year.get(last + 1, [])[:1]]
        return HolidayCalendar(years[0], years[-1], dates)

    def check(self, context: Context, params: HolidayCalendar) -> None:
        if params.first_year > params.last_year:
            raise ValueError("its first year is after its last")

    def transform(self, params: HolidayCalendar, batch: Batch) -> list[Values]:
        places = ticks(batch.column_data) // UNITS["days"] - params.days[0]
        missing = batch.column_data.null_mask()
        beyond = ((places < 0) | (places >= len(params.days))) & ~missing
        batch.report_bad_values(
            beyond,
            f"is outside the saved holidays, of {params.first_year} to {params.last_year}",
            hint="fit on data that has such dates, or give `years: [FIRST, LAST]` to `holidays`",
        )
        missing = missing | beyond
        to, since = (each.take(places, mode="clip") for each in params.distances)
        batch.count(Event.UNMATCHED, ((to < 0) | (since < 0)) & ~missing)
        return [
            set_missing(pl.Series(to == 0).cast(pl.Int8), missing),
            *(set_missing(pl.Series(each).cast(pl.Int32), missing | (each < 0)) for each in (to, since)),
        ]


def _day(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def _extreme_years(batch: Batch) -> list[int]:
    ends = batch.column.to_frame().select(pl.first().min().append(pl.first().max()).dt.year())
    return ends.to_series().drop_nulls().to_list()


def _find_country(code: str) -> "HolidayBase":
    from holidays import country_holidays, list_supported_countries
    from holidays.registry import COUNTRIES

    country, _, part = code.strip().upper().partition("-")
    if country not in list_supported_countries():
        codes = {name.replace("_", " "): names[1] for name, names in COUNTRIES.items()}
        hint = _suggestion(country, codes | {each: each for each in codes.values()})
        raise RecipeError(
            f"no holidays are known for the country {quoted(code)}",
            hint=hint or "write an ISO 3166 code, such as US, or DE-BY for a subdivision",
        )
    whole = country_holidays(country)
    parts = {each.upper(): each for each in whole.subdivisions}
    if not part:
        return whole
    if part not in parts:
        names = {**whole.subdivisions_aliases, **parts}
        hint = _suggestion(part, {name: f"{country}-{each}" for name, each in names.items()})
        raise RecipeError(
            f"{country} has no subdivision {quoted(part)}",
            hint=hint or (f"it has {listed(parts.values(), 60)}" if parts else f"write {country} alone"),
        )
    return country_holidays(country, subdiv=parts[part])


def _suggestion(word: str, codes: dict[str, str]) -> str | None:
    """Suggest the code of the name that is closest to a word."""
    from difflib import get_close_matches

    by_name = {name.casefold(): code for name, code in codes.items()}
    close = get_close_matches(word.casefold(), by_name, n=1, cutoff=0.7)
    return f"did you mean {quoted(by_name[close[0]])}?" if close else None


def _holidays_by_year(source: "HolidayBase", first: int, last: int) -> dict[int, list[date]]:
    """Of the years that the library knows. It warns of a year for which it lacks some holidays."""
    from holidays import country_holidays

    found = {}
    for year in range(max(first, source.start_year), min(last, source.end_year) + 1):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            days = sorted(country_holidays(source.country, source.subdiv, year))
        if not any(each.category is UserWarning for each in caught):
            found[year] = days
    return found
