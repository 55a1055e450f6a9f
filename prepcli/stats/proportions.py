"""Test whether two proportions differ."""

import math
from typing import NamedTuple

FALSE_ALARM_RATE = 0.01  # At most, for a whole file that is drawn like train.
MIN_EFFECT = 0.2  # Cohen's h: 50% against 60%, or 5% against 10%.
MIN_DIFFERENCE = 0.03


class Proportion(NamedTuple):
    """A count out of a total."""

    part: float
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0

    @property
    def rest(self) -> "Proportion":
        return Proportion(self.whole - self.part, self.whole)


def shift_score(train: Proportion, new: Proportion) -> float:
    """How much two proportions differ: half the G statistic, or 0 if the difference is too small to matter.

    By Chernoff's bound, chance gives this much with a probability of about 2 * exp(-score) at most.
    Unlike the normal approximation, that stays safe for small counts.
    """
    if not (train.whole and new.whole):
        return 0.0
    effect = 2 * abs(math.asin(math.sqrt(train.value)) - math.asin(math.sqrt(new.value)))
    if effect < MIN_EFFECT or abs(train.value - new.value) < MIN_DIFFERENCE:
        return 0.0
    both = Proportion(train.part + new.part, train.whole + new.whole)
    cells = (train, both), (new, both), (train.rest, both.rest), (new.rest, both.rest)
    return sum(own.part * math.log(own.value / pooled.value) for own, pooled in cells if own.part)


def score_threshold(comparisons: int) -> float:
    """Bonferroni's correction, which holds however the columns depend on each other."""
    return math.log(2 * max(comparisons, 1) / FALSE_ALARM_RATE)
