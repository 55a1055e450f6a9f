"""Steps for a column of numbers or flags: gaps, then outliers, then shape, then scale."""

from prepcli.insight.profile.measuring import Measured
from prepcli.insight.profile.result import Numbers
from prepcli.insight.suggest.advice import Advice, Setting

_FEW_VALUES = 10  # So few have no shape to speak of.


def number_steps(each: Measured, setting: Setting) -> list[Advice]:
    numbers, distinct = each.profile.numbers, each.profile.distinct or 0
    if numbers is None or (distinct == 2 and (numbers.min, numbers.max) == (0, 1)):
        return [filling(each, setting, "mode")]
    shaping = _shaping(numbers, each.size) if setting.model != "tree" and distinct > _FEW_VALUES else []
    return [filling(each, setting, "median"), *shaping, *setting.scaling()]


def filling(each: Measured, setting: Setting, method: str) -> Advice:
    gaps = setting.rows - each.size
    if gaps >= max(0.01 * setting.rows, 2) and f"{each.profile.name}_missing" not in setting.names:
        return Advice("impute", {"method": method, "indicator": True}, "A gap may tell something.")
    return Advice("impute", method, "Gaps are rare or absent, but new rows may have some.")


def _shaping(numbers: Numbers, size: int) -> list[Advice]:
    spread = numbers.q3 - numbers.q1
    if not spread:  # Mostly one value: any curve or bound would flatten the few that differ.
        return []
    # A few wild values skew the moments, but not the quartiles.
    lean = abs(numbers.q3 + numbers.q1 - 2 * numbers.median) / spread
    is_skewed = abs(numbers.skew or 0) > 1 and (lean > 0.2 or numbers.outliers > 0.08 * size)
    if is_skewed:
        clip = {"method": "percentile", "percentiles": [0.5, 99.5]}
        return [
            *[Advice("outliers", clip, "Only the very ends: the long tail is real.")]
            * bool(numbers.far_outliers),
            Advice("power", "yeo-johnson", "Skewed, so a few rows would decide the fit."),
        ]
    why = "Some values lie over 3 IQR beyond a quartile; they are clipped."
    return [Advice("outliers", {"method": "iqr", "factor": 3}, why)] if numbers.far_outliers else []
