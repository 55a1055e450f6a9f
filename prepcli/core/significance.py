"""When two shares differ by more than chance, and by enough to matter."""

import math
from typing import NamedTuple

FALSE_ALARMS = 0.01  # At most, for a whole file that is drawn like train.
LEAST_EFFECT = 0.2  # Cohen's h: 50% against 60%, or 5% against 10%.
LEAST_DIFFERENCE = 0.03


class Share(NamedTuple):
    part: float
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0

    @property
    def rest(self) -> "Share":
        return Share(self.whole - self.part, self.whole)


def evidence(train: Share, new: Share) -> float:
    """Half the G statistic of the two-by-two table, or 0 if the difference is too small to matter.

    By Chernoff's bound, chance gives this much with a probability of about 2 * exp(-evidence) at most.
    Unlike the normal approximation, that stays safe for small counts.
    """
    if not (train.whole and new.whole):
        return 0.0
    effect = 2 * abs(math.asin(math.sqrt(train.value)) - math.asin(math.sqrt(new.value)))
    if effect < LEAST_EFFECT or abs(train.value - new.value) < LEAST_DIFFERENCE:
        return 0.0
    both = Share(train.part + new.part, train.whole + new.whole)
    cells = (train, both), (new, both), (train.rest, both.rest), (new.rest, both.rest)
    return sum(own.part * math.log(own.value / pooled.value) for own, pooled in cells if own.part)


def evidence_needed(comparisons: int) -> float:
    """Bonferroni's correction, which holds however the columns depend on each other."""
    return math.log(2 * max(comparisons, 1) / FALSE_ALARMS)
