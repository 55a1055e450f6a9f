"""Check that a step keeps the laws of docs/laws.md, in the manner of scikit-learn's `check_estimator`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import polars as pl
import polars.selectors as cs
from polars.testing import assert_frame_equal

from prepcli.api import Options, apply_files, fit_files

ROW, SPLIT, TIME = "_row", "_split", "_time"  # The columns that the checks add to a table.
SPLITS = ("train", "validation", "test")
_PATTERN = ("train", "train", "train", "validation", "train", "test")
_STRICT, _TOLERANT = Options(), Options(on_bad_value="missing", max_bad="100%")
_ANY_OUTCOME = ("unmatched", "unseen", "filled", "clipped")


def check_step(
    name: str,
    table: Any,
    options: Mapping[str, Any] | None = None,
    *,
    target: str | None = None,
    apply_tolerance: float = 0.0,
    fit_tolerance: float = 1e-9,
) -> None:
    """Run every check in `CHECKS` on an installed step, and raise AssertionError at the first that fails.

    Parameters
    ----------
    name
        The step's name in a recipe.
    table
        At least 12 rows, as a pandas, Polars or PyArrow table or a dict of columns.
    options
        The step's options, as in a recipe. Without `columns`, it takes its default columns.
    target
        The target column, for a step that uses one.
    apply_tolerance
        How far a row's outputs may vary with the rest of its batch. A matrix product needs 1e-12.
    fit_tolerance
        How far the fitted values may vary with the size of the partitions.

    Examples
    --------
    >>> check_step("scale", {"x": [n**2 for n in range(24)]}, {"method": "robust"})
    """
    recipe = json.dumps([{name: dict(options)} if options else name], ensure_ascii=False)
    with TemporaryDirectory() as folder:
        trial = StepTrial(
            f"finish: {recipe}",
            pl.DataFrame(table),
            Path(folder),
            target,
            None,
            apply_tolerance,
            fit_tolerance,
        )
        for check in CHECKS:
            try:
                check(trial)
            except AssertionError as error:
                raise AssertionError(f"{name} fails {check.__name__}: {error}") from error


@dataclass(frozen=True)
class FitOutput:
    folder: Path
    summary: Any

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def split(self, name: str) -> pl.DataFrame:
        return _read(self.folder / f"{name}.csv")


@dataclass(frozen=True)
class StepTrial:
    """Some steps and a table, to be fitted and applied in a folder.

    `steps` is a recipe without roles or a split. The split is a column, so changing a row never moves it.
    """

    steps: str
    table: pl.DataFrame
    folder: Path
    target: str | None = None
    time: str | None = None
    apply_tolerance: float = 0.0
    fit_tolerance: float = 1e-9

    def __post_init__(self) -> None:
        if len(self.table) < 2 * len(_PATTERN):
            raise ValueError(f"the table has {len(self.table)} rows, and the checks need {2 * len(_PATTERN)}")

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.table.with_row_index(ROW)

    @cached_property
    def split(self) -> pl.Series:
        return pl.Series(SPLIT, _PATTERN).gather(self.rows[ROW] % len(_PATTERN))

    @cached_property
    def fitted(self) -> FitOutput:
        return self.fit(self.rows)

    @cached_property
    def applied(self) -> tuple[pl.DataFrame, Any]:
        return self.apply(self.rows)

    def fit(self, rows: pl.DataFrame, options: Options = _STRICT) -> FitOutput:
        roles = {"id": ROW, "target": self.target, "time": self.time, "split": {"column": SPLIT}}
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in roles.items() if value]
        recipe, data, out = self.folder / "recipe.yaml", self.folder / "data.csv", mkdtemp(dir=self.folder)
        recipe.write_text("\n".join([*lines, self.steps]), encoding="utf-8")
        rows.with_columns(self.split).write_csv(data)
        return FitOutput(Path(out), fit_files(str(recipe), [str(data)], out, options))

    def apply(
        self, rows: pl.DataFrame, options: Options = _STRICT, read: str = "csv", write: str = "parquet"
    ) -> tuple[pl.DataFrame, Any]:
        """Apply the fitted state, through files of these formats. Returns the output and its summary."""
        data, out = self.folder / f"new.{read}", self.folder / f"applied.{write}"
        (rows.write_csv if read == "csv" else rows.write_parquet)(data)
        summary = apply_files(
            str(self.fitted.folder), [str(data)], str(out), replace(options, allow=_ANY_OUTCOME)
        )
        return _read(out), summary


def held_out_rows_do_not_leak(trial: StepTrial) -> None:
    """No leak: with other validation and test rows, the state and the training output are the same."""
    rows, is_train = trial.rows, trial.split == "train"
    columns = rows.filter(is_train).drop(ROW, *filter(None, [trial.time]))
    # Each column is shifted by another amount, so that the new rows are not duplicates of training rows.
    other = pl.DataFrame(column.gather((rows[ROW] + n) % len(column)) for n, column in enumerate(columns, 1))
    integers = cs.integer() - cs.by_name([trial.target] if trial.target else [])  # A target's may be classes.
    other = other.with_columns(cs.float() * 50, integers.cast(pl.Int64) * 50)
    changed = rows.with_columns(pl.when(is_train).then(column.name).otherwise(column) for column in other)
    after = trial.fit(changed, _TOLERANT)
    for name in ("state.json", "train.csv"):
        _expect(after.read(name) == trial.fitted.read(name), f"{name} depends on validation or test rows")


def own_target_does_not_leak(trial: StepTrial) -> None:
    """No leak: when a training row's target changes, its features do not."""
    if trial.target is None:
        return
    # Stratified folds must not move with the change: a number keeps its rank, and classes are folded by time.
    target = trial.table[trial.target]
    values = target.drop_nulls().unique().sort()
    if target.dtype.is_float() and len(values) == len(target):
        other = target + (values.diff().drop_nulls().sort()[0] / 4)
    else:
        other = target.replace(values, values.shift(-1).fill_null(values[0]))
        if trial.time is None:
            trial = replace(trial, table=trial.table.with_row_index(TIME), time=TIME)
    train = (trial.split == "train").arg_true()
    for row in (train[len(train) // 2], train[0], train[-1]):
        after = trial.fit(trial.rows.with_columns(other.zip_with(trial.rows[ROW] == row, target)))
        # The target may select columns and rows, but must not shape a value.
        features = [name for name in trial.fitted.summary.features if name in after.summary.features]
        old, new = (fit.split("train").filter(pl.col(ROW) == str(row)) for fit in (trial.fitted, after))
        if len(old) and len(new):
            assert_same_values(new.select(features).head(1), old.select(features).head(1), 1e-12)
        if (
            json.loads(after.read("state.json"))["steps"]
            == json.loads(trial.fitted.read("state.json"))["steps"]
        ):
            return  # The steps do not use the target, so one row is enough.


def apply_is_row_wise(trial: StepTrial) -> None:
    """No skew: a row's output is the same in any order, from any format, and alone."""
    whole, rows, tolerance = trial.applied[0], trial.rows, trial.apply_tolerance
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0).select(reversed(rows.columns))
    assert_same_values(trial.apply(shuffled)[0].sort(ROW), whole, tolerance)
    assert_same_values(trial.apply(rows, read="parquet")[0], whole, tolerance)
    assert_same_values(trial.apply(rows, Options(partition_rows=1))[0], whole, tolerance)
    for row in (1, 2, 3, 6):  # Alone in a file too, where the reader has no other rows to infer from.
        assert_same_values(trial.apply(rows[row])[0], whole[row], tolerance)


def fit_and_apply_agree(trial: StepTrial) -> None:
    """No skew: `fit` writes the validation and test rows as `apply` does."""
    applied, _ = trial.apply(trial.rows, write="csv")
    for written in map(trial.fitted.split, SPLITS[1:]):
        wanted = applied.filter(pl.col(ROW).is_in(written[ROW].implode()))
        assert_same_values(written, wanted, trial.apply_tolerance)


def every_row_is_counted(trial: StepTrial) -> None:
    """No silent loss: `fit` writes or counts each row, and `apply` writes them all."""
    summary, splits = trial.fitted.summary, {name: trial.fitted.split(name) for name in SPLITS}
    kept = pl.concat(table[ROW] for table in splits.values()).drop_nulls().n_unique()
    sizes = {name: len(table) for name, table in splits.items()}
    _expect(summary.rows == sizes, f"the summary counts {summary.rows}, but the files have {sizes}")
    _expect(len(trial.rows) - kept == sum(summary.left_out.values()), "dropped rows are not counted")
    _expect(sum(sizes.values()) - kept == sum(summary.rows_made.values()), "added rows are not counted")
    _expect(trial.applied[0][ROW].to_list() == trial.rows[ROW].to_list(), "`apply` drops or moves rows")


def every_change_is_counted(trial: StepTrial) -> None:
    """No silent loss: values that are filled or become missing are counted."""
    _expect_counted(trial.rows, *trial.applied)


def extreme_numbers_are_counted(trial: StepTrial) -> None:
    """No silent loss: huge, tiny, zero and negative numbers give finite outputs, or are counted."""
    extremes = pl.Series([1.7e308, -1.7e308, 1e200, -1.0, 0.0, 5e-324])
    names = trial.table.select(cs.numeric()).columns
    rows = trial.rows.head(len(extremes)).with_columns(extremes.alias(name) for name in names)
    _expect_counted(rows, *trial.apply(rows, _TOLERANT))


def fit_is_reproducible(trial: StepTrial) -> None:
    """Same in, same out: a second fit, in many small partitions, gives the same values."""
    again = trial.fit(trial.rows, Options(partition_rows=max(len(trial.rows) // 24, 1)))
    states = (json.loads(fit.read("state.json")) for fit in (again, trial.fitted))
    _expect(_is_close(next(states), next(states), trial.fit_tolerance), "the state differs between two fits")
    _expect(again.summary.changes == trial.fitted.summary.changes, "the counts differ between two fits")
    for name in SPLITS:
        assert_same_values(again.split(name), trial.fitted.split(name), trial.fit_tolerance)


def values_are_not_paths(trial: StepTrial) -> None:
    """Data is never code: where a value names a file, the output does not depend on that file."""
    if names := trial.table.select(cs.string()).columns:
        file, outputs = trial.folder / "named.csv", []
        rows = trial.rows.with_columns(pl.lit(str(file.absolute())).alias(name) for name in names)
        for content in ("a\n1\n", "b\n22\n33\n"):
            file.write_text(content)
            outputs.append(trial.apply(rows, _TOLERANT)[0])
        _expect(outputs[0].equals(outputs[1]), "the output depends on a file that a value names")


CHECKS: tuple[Callable[[StepTrial], None], ...] = (
    held_out_rows_do_not_leak,
    own_target_does_not_leak,
    apply_is_row_wise,
    fit_and_apply_agree,
    every_row_is_counted,
    every_change_is_counted,
    extreme_numbers_are_counted,
    fit_is_reproducible,
    values_are_not_paths,
)


def assert_same_values(found: pl.DataFrame, wanted: pl.DataFrame, tolerance: float = 0.0) -> None:
    """Compare two tables, whatever their numeric types. With a tolerance, text is compared as numbers."""
    found, wanted = (table.with_columns(cs.integer().cast(pl.Float64)) for table in (found, wanted))
    if tolerance and found.columns == wanted.columns:
        differing = [column.name for column in found if not column.equals(wanted[column.name])]
        numeric = [name for name in differing if _is_numeric(found[name]) and _is_numeric(wanted[name])]
        found, wanted = (table.cast(dict.fromkeys(numeric, pl.Float64)) for table in (found, wanted))
    assert_frame_equal(
        found, wanted, check_dtypes=False, check_exact=not tolerance, rel_tol=tolerance, abs_tol=tolerance
    )


def _is_numeric(column: pl.Series) -> bool:
    return column.cast(pl.Float64, strict=False).count() == column.count()


def _is_close(found: Any, wanted: Any, tolerance: float) -> bool:
    """Compare two JSON values."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return _is_close([*found, *found.values()], [*wanted, *wanted.values()], tolerance)
    if isinstance(found, list) and isinstance(wanted, list):
        pairs = zip(found, wanted, strict=False)
        return len(found) == len(wanted) and all(_is_close(*pair, tolerance) for pair in pairs)
    if isinstance(found, float) and isinstance(wanted, float):
        return isclose(found, wanted, rel_tol=tolerance, abs_tol=tolerance)
    return bool(found == wanted)


def _expect_counted(rows: pl.DataFrame, output: pl.DataFrame, summary: Any) -> None:
    _expect(all(column.is_finite().all() for column in output.select(cs.float())), "an output is not finite")
    counted = sum(sum(change.rows.values()) for change in summary.changes)
    counted += sum(bad.count for bad in summary.bad_values)
    incomplete = pl.any_horizontal(pl.all().is_null())
    lost = (output.select(incomplete).to_series() & ~rows.select(incomplete).to_series()).sum()
    names = set(rows.columns) & set(output.columns)
    changed = max(lost, sum((rows[name].is_null() != output[name].is_null()).sum() for name in names))
    _expect(changed <= counted, f"{changed} values were filled or became missing, and {counted} were counted")


def _expect(condition: bool, message: str) -> None:
    if not condition:  # Not an `assert`, which `python -O` removes.
        raise AssertionError(message)


def _read(path: Path) -> pl.DataFrame:
    """Read CSV as text, because a few rows of a column could be inferred as another type."""
    content = path.read_bytes()
    return pl.read_csv(content, infer_schema=False) if path.suffix == ".csv" else pl.read_parquet(content)
