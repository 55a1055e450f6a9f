"""What `compare` finds."""

from msgspec import Struct

from prepcli.core.settings import SplitMethod, Task


class Score(Struct):
    mean: float
    spread: float  # The standard deviation over the folds.
    folds: list[float]
    # "better" or "worse" if it differs from the first recipe's by more than that difference's own spread.
    verdict: str | None = None


class Contender(Struct):
    recipe: str
    features: int  # The most that the models had in any fold.
    scores: dict[str, dict[str, Score]]  # By model, then by metric.
    left_out_features: list[str]
    gap_features: list[str]


class Comparison(Struct, kw_only=True):
    target: str
    task: Task
    split: SplitMethod
    folds: int
    seed: int
    rows_available: int  # The rows that are not test.
    rows_used: int
    rows_scored: int
    test_rows: int
    metrics: list[str]
    guess: dict[str, Score]  # Of a model that sees no feature.
    recipes: list[Contender]
    notices: list[str]
    warnings: list[str]
