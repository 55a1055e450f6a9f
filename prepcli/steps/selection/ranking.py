"""Keeping the columns that tell most of the target."""

from typing import Literal

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import CrossFit
from prepcli.core.context import Context
from prepcli.core.contract import Learned
from prepcli.steps.options import AtLeastOne, require
from prepcli.steps.selection import importance, scores
from prepcli.steps.selection.pruning import Pruning
from prepcli.steps.together import Together, input_names, limit_columns


class Scores(Learned, frozen=True):
    """Best first."""

    kept: dict[str, float]
    dropped: dict[str, float]


class Select(Together, Pruning, frozen=True):
    """Keep the `top` columns by a score against the target, or those that score `min`, or those that do both.

    `correlation` is the size of Pearson's; against three classes or more, the correlation ratio. `f_score` is
    as f_regression and f_classif. Both skip a column's gaps. Ties go to the earlier column.

    `mutual_info` also finds curves. It is in nats, between up to 32 bins of equal shares and one for gaps,
    less what chance would give.

    `importance` is the R² (for classes, the Brier skill score) that boosted trees lose without the column,
    over three folds that follow the split's method. Columns that stand in for each other all score low, so
    put `drop_correlated` first. It needs the extra `sklearn`, takes at most 200 columns and 20 classes, and
    learns from a seeded sample of 10,000 rows.
    """

    name = "select"
    example = (
        "target: churned\ncolumns:\n  plan, channel: [one_hot]\nfinish: [select: {method: f_score, top: 5}]"
    )
    learned_type = Scores
    takes = ("number", "flag")
    uses_target = True

    method: Literal["correlation", "f_score", "mutual_info", "importance"] = "correlation"
    top: AtLeastOne | None = None
    min: float | None = None

    def __post_init__(self) -> None:
        require(
            self.top is not None or self.min is not None,
            "give `top`, `min` or both",
            f"for example, `select: {{method: {self.method}, top: 10}}`",
        )

    @property
    def cross_folds(self) -> CrossFit | None:
        """Shuffled folds would reward a column that dates a row."""
        return CrossFit(importance.FOLDS, forward=True) if self.method == "importance" else None

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        if self.method == "importance":
            limit_columns(context, importance.MOST_COLUMNS)

    def learn(self, context: Context) -> Learning[Scores]:
        # To 12 digits, so that rounding neither breaks a tie nor fails a score that equals `min`.
        found = [float(f"{score:.12g}") for score in (yield from self._scores(context))]
        ranked = sorted(zip(input_names(context), found, strict=True), key=lambda pair: -pair[1])
        count = sum(self.min is None or score >= self.min for _, score in ranked[: self.top])
        if not count:
            raise context.error(
                f"no column scores {self.min:g}; the best has {ranked[0][1]:.3g}", "lower `min`"
            )
        return Scores(dict(ranked[:count]), dict(ranked[count:]))

    def _scores(self, context: Context) -> Learning[Floats]:
        classes = yield from scores.target_classes(context)
        if self.method == "importance":
            return (yield from importance.importances(context, classes))
        if self.method == "mutual_info":
            return (yield from scores.mutual_information(context, classes))
        found = yield from scores.explained(context, classes)
        return found.f_score if self.method == "f_score" else np.sqrt(found.share)
