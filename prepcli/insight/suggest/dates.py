"""Steps for a column of dates, and for the parts that those make."""

from collections.abc import Iterator

from prepcli.insight.profile.measuring import Measured
from prepcli.insight.profile.spread import DAY
from prepcli.insight.suggest.advice import Advice, Setting
from prepcli.insight.suggest.numbers import filling


def date_steps(each: Measured, setting: Setting) -> Iterator[tuple[str, list[Advice]]]:
    name = each.profile.name
    made = {part: f"{name}_{part}" for part in _parts(each, setting)}
    made = {
        part: new
        for part, new in made.items()
        if not any(new + ending in setting.names for ending in ("", "_sin", "_cos"))
    }
    if not made:
        yield name, [Advice("drop", None, "The table has this date's parts already.")]
        return
    parts = Advice("date_parts", list(made), "The parts that vary enough in train.")
    yield name, [filling(each, setting, "median"), parts]
    if setting.model == "tree":
        return
    circle = [Advice("cyclical", None, "The last value is next to the first.")]
    for part, new in made.items():
        if part == "year":
            yield new, setting.scaling()
        else:
            yield new, circle + (setting.scaling() if setting.model == "neural" else [])


def _parts(each: Measured, setting: Setting) -> list[str]:
    dates = each.profile.dates
    assert dates and each.spread
    days = (each.spread.numbers.max - each.spread.numbers.min) / DAY
    is_daily = (each.profile.distinct or 0) > days / 6 or len({one.value[8:10] for one in each.levels}) > 4
    varies = {
        "year": days >= 365,
        "month": days >= 59 and (is_daily or len({level.value[5:7] for level in each.levels}) > 1),
        "day": is_daily and days >= 28 and setting.model == "tree",
        "weekday": is_daily and days >= 1,
        "hour": dates.timed,
    }
    return [part for part, does in varies.items() if does] or ["day"]
