"""Improves the steps that the rules chose, by trying others against the target on a sample of train."""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from prepcli.analysis.suggest import train_sample as made
from prepcli.analysis.suggest.advice import Advice, Choice, Rank, SuggestionContext, in_backticks, is_listable
from prepcli.analysis.suggest.steps import ONE_HOT
from prepcli.analysis.suggest.text_parts import has_parts, parts_of
from prepcli.analysis.suggest.trial import Trial
from prepcli.data.arrays import Floats
from prepcli.steps.numeric.functions import Power, PowerParams

FEWEST_ROWS = 100
_MOST_FEATURES = 600  # In the model that measures.
_MOST_CATEGORIES = 200
_PAIRED, _MOST_PAIRS = 10, 12  # The columns that are tried in pairs, and the pairs that are kept.
_FAIRLY_SURE, _SURE, _VERY_SURE = 1.0, 1.5, 2.0  # In standard errors. Of many pairs, some gain by chance.
_TAILS = [0.5, 99.5]
_CLIP = {"method": "percentile", "percentiles": _TAILS}
# Of each part of a date: its values, its period, and the knots to try.
_CYCLES: dict[str, tuple[Callable[[Any], pl.Series], int, list[int]]] = {
    "month": (lambda dates: dates.month() - 1, 12, [7, 13]),
    "day_of_year": (lambda dates: dates.ordinal_day() - 1, 366, [13, 27, 53]),
    "weekday": (lambda dates: dates.weekday() - 1, 7, [8]),
    "hour": (lambda dates: dates.hour(), 24, [7, 13, 25]),
}


class Option(NamedTuple):
    steps: list[Advice]
    block: Floats  # What they make of the sample.


class Measurer:
    """Changes the choices in place, and collects the steps for `finish`."""

    def __init__(
        self,
        choices: list[Choice],
        rows: Mapping[str, pl.Series],
        target: pl.Series,
        powers: Mapping[str, PowerParams],
        context: SuggestionContext,
    ) -> None:
        """`target` has numbers, or booleans for classes. `powers` are fitted for the skewed columns."""
        self.choices, self.finish = choices, list[Advice]()
        self._rows, self._powers, self._context = rows, powers, context
        self._is_binary, self._raw = target.dtype == pl.Boolean, made.numbers_of(target)
        self._target = made.scaled(self._raw)[:, 0]
        self._blocks: dict[Choice, Floats] = {}  # The model's features.
        self._further: list[Floats] = []
        self.formulas: dict[str, Floats] = {}  # The columns that measured steps add for trees.

    def run(self) -> None:
        for choice in self.choices:
            if (block := self._first_block(choice)) is not None:
                self._blocks[choice] = block
        if sum(block.shape[1] for block in self._blocks.values()) > _MOST_FEATURES:
            return
        with threadpool_limits(1), np.errstate(all="ignore"):  # Sums must round alike on any machine.
            for choice in [each for each in self.choices if has_parts(each, self._context)]:
                self._add_parts(choice)
            if not self._blocks:
                return
            if self._context.model == "tree":
                self._add_formulas()
                return
            trial = self._trial()
            for choice in self._by_strength(Rank.NUMBERS):
                self._reshape(trial, choice)
            if self._context.model != "linear":  # The other models learn curves by themselves.
                return
            trial = self._trial()
            for choice in self._by_strength(Rank.CATEGORIES):
                self._recode(trial, choice)
            for choice in self._by_strength(Rank.DATE_PARTS):
                self._refine_cycle(trial, choice)
            for choice in self._by_strength(Rank.NUMBERS):
                self._add_curve(trial, choice)
            self._add_products(self._trial())

    def _trial(self) -> Trial:
        target = self._raw if self._is_binary else self._target
        return Trial([*self._blocks.values(), *self._further], target, self._is_binary)

    def _values(self, choice: Choice) -> Floats:
        column = self._rows[choice.source.name]
        if choice.part in _CYCLES:
            column = _CYCLES[choice.part][0](column.dt)
        return made.filled(made.numbers_of(column.dt.year() if choice.part == "year" else column))

    def _first_block(self, choice: Choice) -> Floats | None:
        """Roughly what the rules' steps make. Text, tags and times of day are left out of the model."""
        if choice.rank == Rank.DROPPED:
            return None
        column, names = self._rows[choice.source.name], {step.name for step in choice.steps}
        if choice.rank == Rank.NUMBERS:
            if choice.source.profile.type == "text":
                return None
            if any(isinstance(step.value, dict) and "indicator" in step.value for step in choice.steps):
                self._further.append(made.numbers_of(column.is_null())[:, None])
            return self._shapes(choice)[0].block
        if choice.rank == Rank.DATE_PARTS and choice.part in _CYCLES:
            angles = self._values(choice) * 2 * np.pi / _CYCLES[choice.part][1]
            return np.column_stack([np.sin(angles), np.cos(angles)])
        if choice.rank == Rank.DATE_PARTS:
            return made.scaled(self._values(choice))
        if "target_encode" in names:
            return made.scaled(made.target_means(made.codes_of(column), self._target))
        if choice.rank == Rank.CATEGORIES and names & {"one_hot", "category"} and "extract" not in names:
            return made.indicators(made.codes_of(column), 40)
        return None

    def _by_strength(self, rank: Rank) -> list[Choice]:
        """Those that are most correlated with the target come first."""
        chosen = [choice for choice in self._blocks if choice.rank == rank]
        return sorted(chosen, key=lambda choice: -abs(self._target @ self._blocks[choice]).max())

    def _add_parts(self, choice: Choice) -> None:
        """Try the words and the number in text that seldom recurs as a whole."""
        parts = list(parts_of(choice.column, self._rows[choice.column], self._target, self._context))
        if not parts:
            return
        trial, kept = self._trial(), []
        while (best := trial.add([part.block for part in parts], _FAIRLY_SURE)) is not None:
            kept.append(parts.pop(best))
        if kept and self._context.model == "tree":  # A linear trial cannot see an effect within each street.
            kept += [part for part in parts if part.is_number]
        for part in kept:
            self.choices.append(Choice(Rank.COPIES, choice.column, part.steps, choice.source))
            self._further.append(part.block)
            self.formulas[part.name] = part.block[:, 0]
            choice.rank = Rank.CATEGORIES  # If it is dropped, that must follow the copy.

    def _shapes(self, choice: Choice) -> list[Option]:
        """The ways to treat a number's tails. The first is used unless another is better."""
        values, each = self._values(choice), choice.source
        plain = Option([], made.scaled(values))
        has_tails = each.numbers and (each.numbers.far_outliers or abs(each.numbers.skew or 0) > 1)
        if choice.part or each.distinct <= 10 or not has_tails:
            return [plain]
        options = [plain]
        if each.name not in self._context.time_dependent and (ends := made.clipped(values, _TAILS)).std():
            clip = Advice("outliers", _CLIP, "Clips only the extremes, which could sway the fit.")
            options.insert(0, Option([clip], made.scaled(ends)))
        if each.name in self._powers:
            power = Advice("power", "yeo-johnson", "Skewed. Measured: it fits better with less skew.")
            options.append(Option([power], made.scaled(Power().forward(self._powers[each.name], values))))
        return options

    def _reshape(self, trial: Trial, choice: Choice) -> None:
        first, *others = self._shapes(choice)
        best = trial.replace(first.block, [each.block for each in others]) if others else None
        steps, self._blocks[choice] = first if best is None else others[best]
        kept = [step for step in choice.steps if step.name not in ("outliers", "power")]
        at = len(kept) - (kept[-1].name == "scale")
        choice.steps = [*kept[:at], *steps, *kept[at:]]

    def _recode(self, trial: Trial, choice: Choice) -> None:
        """Try a column for each of many categories, beside their target means."""
        name = choice.column
        encodes = [step for step in choice.steps if step.name == "target_encode"]
        if not encodes or not is_listable(name) or not self._is_free(f"{name}_mean"):
            return
        block = made.indicators(made.codes_of(self._rows[name]), _MOST_CATEGORIES, 3)
        if block.size and self._has_room(block) and trial.add([block], _SURE) is not None:
            self._further.append(block)
            copy = Advice("impute", {"value": "(missing)", "as": "$column_mean"}, "A copy, to be encoded.")
            steps = [copy, *encodes, *self._context.scaling()]
            self.choices.append(Choice(Rank.COPIES, name, steps, choice.source))
            why = "Measured: a column for each frequent category adds to their means."
            rare = Advice("rare", {"min_count": 3, "top": _MOST_CATEGORIES}, why)
            choice.steps = [rare, Advice(ONE_HOT.name, None, "The categories have no known order.")]

    def _refine_cycle(self, trial: Trial, choice: Choice) -> None:
        if choice.part not in _CYCLES:
            return
        values, (_, period, knots) = self._values(choice), _CYCLES[choice.part]
        blocks = [made.splines(values, count, period) for count in knots]
        if (best := trial.replace(self._blocks[choice], blocks)) is not None:
            why = "Measured: its cycle has more detail than one wave."
            choice.steps = [Advice("spline", {"knots": knots[best], "periodic": True}, why)]
            self._blocks[choice] = blocks[best]

    def _add_curve(self, trial: Trial, choice: Choice) -> None:
        """Try splines beside the number itself, which still carries a trend beyond train's range."""
        each, values = choice.source, self._blocks[choice][:, 0]
        starts = f"{choice.column}_spline_", f"{choice.column}_rank"
        is_taken = any(name.startswith(starts) for name in self._context.names)
        if each.distinct < 3 or each.name in self._context.time_dependent or is_taken:
            return
        why = "Measured: its relation to the target is curved."
        rank = Advice("quantile", {"as": "$column_rank"}, "So that the knots are where the values are.")
        spline = Advice("spline", {"knots": 4, "as": "$column"}, why)
        options = [Option([spline], made.splines(values, 4))]
        for knots in (4, 8, 20)[: 1 + (each.distinct > 6) + (each.distinct > 20)]:
            options.append(
                Option([rank, Advice("spline", knots, why)], made.splines(made.ranks(values), knots))
            )
        options = [option for option in options if self._has_room(option.block)]
        if (best := trial.add([option.block for option in options], _SURE)) is not None:
            choice.steps = [*choice.steps, *options[best].steps]
            self._further.append(options[best].block)

    def _add_products(self, trial: Trial) -> None:
        factors = {each.column: self._blocks[each][:, 0] for each in self._pairable(trial)}
        candidates = {
            (f"{a}_x_{b}", f"{in_backticks(a)} * {in_backticks(b)}"): made.scaled(
                made.clipped(factors[a] * factors[b], _TAILS)
            )
            for a, b in combinations(factors, 2)
            if made.clipped(factors[a] * factors[b], _TAILS).std()
        }
        if found := self._best_formulas(trial, candidates):
            why = "Measured: the effect of one column depends on the other."
            columns = {"columns": list(found)}
            self.finish += [
                Advice("derive", found, why),
                Advice("outliers", columns | _CLIP, "Products have long tails."),
                Advice("scale", columns, "Like the other features."),
            ]

    def _add_formulas(self) -> None:
        """Trees cut one column at a time, so they are slow to learn a difference or a ratio."""

        def cut(values: Floats) -> Floats:
            return made.indicators((made.ranks(made.filled(values)) * 7.999).astype(np.int64), 8)

        strongest = self._pairable(self._trial())
        for choice in self._by_strength(Rank.NUMBERS)[:30] + strongest:
            self._blocks[choice] = cut(self._values(choice))
        columns = {
            c.column: (made.days_of if c.part else made.numbers_of)(self._rows[c.source.name])
            for c in strongest
            if c.source.distinct > 10
        }
        dates = {choice.column for choice in strongest if choice.part}
        candidates = {
            formula: values
            for a, b in combinations(columns, 2)
            if (a in dates) == (b in dates)
            for formula, values in _formulas(a, b, columns[a], columns[b], a in dates)
        }
        if found := self._best_formulas(self._trial(), {key: cut(x) for key, x in candidates.items()}):
            self.formulas |= {name: candidates[name, expression] for name, expression in found.items()}
            self.finish.append(
                Advice("derive", found, "Measured: these say more than their columns do apart.")
            )

    def _pairable(self, trial: Trial) -> list[Choice]:
        """The numbers that the target depends on most: alone, or given the others."""
        alone = [
            choice
            for choice in self._by_strength(Rank.NUMBERS)
            if choice.source.name not in self._context.time_dependent or self._context.model == "tree"
            if choice.part or choice.source.name != self._context.time
            if choice.column.isprintable() and "$column" not in choice.column
        ]
        needed = sorted(alone, key=lambda choice: -trial.with_block(self._blocks[choice], -1).losses.mean())
        return list(dict.fromkeys(each for pair in zip(needed, alone, strict=True) for each in pair))[
            :_PAIRED
        ]

    def _best_formulas(self, trial: Trial, blocks: dict[tuple[str, str], Floats]) -> dict[str, str]:
        """Add the best candidate for as long as one gains. Each has a name and an expression."""
        found: dict[str, str] = {}
        gains = {key: np.inf for key in blocks if self._is_free(key[0])}
        while gains and len(found) < _MOST_PAIRS:
            # A gain seldom grows as others are added, so only the best so far is measured again.
            key = max(gains, key=gains.__getitem__)
            change = trial.with_block(blocks[key])
            gains[key] = trial.gain(change, _VERY_SURE)
            if not gains[key] > 0 or key[0] in found:
                del gains[key]
            elif gains[key] == max(gains.values()):
                trial.accept(change)
                found[key[0]] = key[1]
                del gains[key]
        return found

    def _has_room(self, block: Floats) -> bool:
        return (
            sum(each.shape[1] for each in (block, *self._blocks.values(), *self._further)) <= _MOST_FEATURES
        )

    def _is_free(self, name: str) -> bool:
        return name not in self._context.names


def _formulas(
    a: str, b: str, first: Floats, second: Floats, are_dates: bool
) -> Iterator[tuple[tuple[str, str], Floats]]:
    """Differences and sums of columns with a like spread, and ratios and products of amounts."""
    left, right = in_backticks(a), in_backticks(b)
    if 1 / 4 < np.nanstd(first) / np.nanstd(second) < 4:
        yield (f"{a}_minus_{b}", f"{left} - {right}"), first - second
        if not are_dates:
            yield (f"{a}_plus_{b}", f"{left} + {right}"), first + second
    if not (are_dates or (first < 0).any() or (second < 0).any()):
        yield (f"{a}_per_{b}", f"{left} / nullif({right}, 0)"), np.where(second == 0, np.nan, first / second)
        yield (f"{a}_x_{b}", f"{left} * {right}"), first * second
