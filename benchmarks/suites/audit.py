"""`audit` on public tables with the recipe that `init` writes: as they are, and with one leak planted."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import yaml

from benchmarks import audit_tables, reports
from prepcli.api import Options
from prepcli.api.analysis import audit_files, suggest_recipe

RUNS = 1  # Findings do not vary.
PLANTED = "planted"  # A name that tells `audit` nothing.


@dataclass(frozen=True)
class Case:
    table: pd.DataFrame
    recipe: dict
    test: pd.DataFrame | None = None

    @property
    def has_classes(self):
        return self.recipe["task"] == "classes"

    @property
    def y(self):
        """The target as numbers."""
        y = self.table[self.recipe["target"]]
        return (y.rank(method="dense") if self.has_classes else y).to_numpy(float)

    def with_column(self, values):
        return replace(self, table=self.table.assign(**{PLANTED: values}))

    def audit(self, folder):
        paths = [str(folder / name) for name in ("recipe.yaml", "data.csv", "test.csv")]
        (folder / "recipe.yaml").write_text(yaml.safe_dump(self.recipe, sort_keys=False))
        self.table.to_csv(paths[1], index=False)
        if self.test is not None:
            self.test.to_csv(paths[2], index=False)
        return audit_files(paths[0], [paths[1]], Options(test=None if self.test is None else paths[2]))


def copy(case, random):
    return case.with_column(case.y * 0.92 + 7)


def monotone(case, random):
    return case.with_column(1 / (case.y - case.y.min() + case.y.std()))


def noisy(case, random):
    """Noise of a fifth of the target's deviation, or of the step between two classes."""
    return case.with_column(
        case.y + random.normal(0, 0.2 if case.has_classes else 0.2 * case.y.std(), len(case.y))
    )


def category(case, random):
    """The target's quintile, or two words for each class with one value in a hundred drawn anew."""
    if not case.has_classes:
        codes = pd.Series(case.y).rank(pct=True).to_numpy() // 0.2001
    else:
        codes = 2 * case.y + random.integers(0, 2, len(case.y))
        codes = np.where(random.random(len(codes)) < 0.01, random.permutation(codes), codes)
    return case.with_column([f"w{code * 7 % 101:.0f}" for code in codes])


def _filled_for_some(case, random, otherwise):
    """An amount that the commonest class lacks, or all rows below the target's upper quarter."""
    y = pd.Series(case.y)
    has_value = y != y.mode()[0] if case.has_classes else y > min(y.quantile(0.75), y[y < y.max()].max())
    return case.with_column(np.where(has_value, random.lognormal(3, 1, len(y)).round(2), otherwise))


def missing(case, random):
    return _filled_for_some(case, random, np.nan)


def zero(case, random):
    return _filled_for_some(case, random, 0)


def _shuffled(case):
    """The recipe with a random split, and so with no `time` and no `group`."""
    return {key: value for key, value in case.recipe.items() if key not in ("time", "group")} | {
        "split": "random"
    }


def copied_rows(share):
    """A fifth of the rows are the test file, and a share of those are also in train."""

    def plant(case, random):
        test = case.table.sample(frac=0.2, random_state=random)
        copies = test.head(int(np.ceil(share * len(test))))
        train = pd.concat([case.table.drop(test.index), copies])
        return Case(train, _shuffled(case) | {"split": "none", "expect": {}}, test)

    return plant


def entity(case, random):
    """Four records of each entity share its key and target, and each takes half of its other values."""
    count = len(case.table) // 4
    table = (
        case.table.sample(count, random_state=random).iloc[np.repeat(range(count), 4)].reset_index(drop=True)
    )
    for name in table.columns.drop(case.recipe["target"]):
        others = case.table[name].sample(len(table), random_state=random).reset_index(drop=True)
        table[name] = table[name].where(random.random(len(table)) < 0.5, others)
    keys = np.repeat(random.permutation(count), 4)
    return Case(table.assign(**{PLANTED: [f"k{key}" for key in keys]}), _shuffled(case))


def time_order(case, random):
    """The test file has the latest rows, and ten from before the end of train."""
    days = pd.date_range("2000-01-01", periods=len(case.table))
    table = case.table.sample(frac=1, random_state=random).assign(**{PLANTED: days})
    is_test = np.arange(len(table)) >= 0.8 * len(table)
    is_test[random.choice(len(table) // 2, 10)] = True
    return Case(table[~is_test], _shuffled(case) | {"split": "none", "time": PLANTED}, table[is_test])


# Each is caught by a finding about the planted column, or else about shared rows.
PLANTS = {
    "the target in other units": copy,
    "a monotone function of the target": monotone,
    "the target plus noise": noisy,
    "a category that restates the target": category,
    "an amount that is missing for one class or range": missing,
    "an amount that is 0 for one class or range": zero,
    "2% of test rows copied into train": copied_rows(0.02),
    "10% of test rows copied into train": copied_rows(0.1),
    "one entity in several splits": entity,
    "test rows from before the end of train": time_order,
    "a test file with no copied rows (no leak)": copied_rows(0),
}


def honest_case(name, folder):
    table, target = audit_tables.load(name)
    table.to_csv(folder / "data.csv", index=False)
    return Case(table, yaml.safe_load(suggest_recipe([str(folder / "data.csv")], target=target).recipe))


def outcome(case, folder):
    found = case.audit(folder)

    def is_planted(each):
        return PLANTED in each.columns if PLANTED in case.table else each.check == "shared-rows"

    if any(map(is_planted, found.findings)):
        return "fails"
    return "asks" if any(map(is_planted, found.questions)) else "passes"


def run(settings):
    """Every table is audited as it is. Leaks are planted in those that the rules were not tuned on."""
    counts, failures = defaultdict(Counter), []
    for name, folder in settings.jobs(audit_tables.TUNED_ON | audit_tables.HELD_OUT):
        case, is_held_out = honest_case(name, folder), name in audit_tables.HELD_OUT
        found, leak = case.audit(folder), audit_tables.LEAKS.get(name)
        result = "fails" if found.findings else "asks" if found.questions else "passes"
        counts["held out, as they are" if is_held_out else "tuned on, as they are"][result] += 1
        if found.findings or leak:
            checks = ", ".join(sorted({f"`{each.check}`" for each in found.findings})) or "**missed**"
            table, target = f"`{name}`" + " (held out)" * is_held_out, f"`{case.recipe['target']}`"
            leak = leak or "**None: a false failure.**"
            failures.append({"table": table, "target": target, "fails": checks, "the leak": leak})
        # The steps for the other columns take most of the time, and do not affect what is planted.
        case = replace(case, recipe=case.recipe | {"columns": {}, "finish": []})
        for label, plant in PLANTS.items() if is_held_out else ():
            planted = plant(case, np.random.default_rng(settings.seed))
            counts[f"held out, with {label}"][outcome(planted, folder)] += 1
    rows = [
        {"tables": label} | {each: own[each] for each in ("fails", "asks", "passes")}
        for label, own in counts.items()
    ]
    return "\n\n".join(reports.table(each) for each in (rows, failures) if each)
