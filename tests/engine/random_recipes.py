"""Seeded random recipes, each with what it should give.

A recipe grows one step at a time, and each step is fitted on its own, on what the one before wrote. So the
expected tables owe nothing to how the planner defers and reorders work. Choices and chains are worked out
here, from the manual.
"""

import random
from datetime import date, timedelta
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

import prepcli

NUMBER_STEPS = [
    "impute",
    {"impute": {"method": "mean", "indicator": True}},
    {"impute": {"value": "0"}},
    {"impute": {"by": "shop"}},
    "scale",
    {"scale": "robust"},
    {"scale": {"method": "minmax", "shared": True}},
    {"scale": {"by": "shop"}},
    "outliers",
    {"outliers": {"method": "mad", "action": "flag"}},
    {"outliers": {"method": "percentile", "action": "missing"}},
    {"outliers": {"method": "zscore", "action": "drop", "factor": 2.1}},
    {"clip": {"min": 0, "max": 5}},
    {"as_missing": [0, 3]},
    {"linear": {"multiply": 2, "add": 1}},
    {"bin": {"bins": 3, "method": "uniform"}},
    {"cyclical": 7},
    {"require": {"max": 6, "otherwise": "missing"}},
    {"cast": "number"},
    {"pca": 1},
    {"pca": {"components": 0.9, "prefix": "axis"}},
    {"impute_iterative": {"rounds": 2}},
    {"impute_iterative": {"rounds": 2, "using": ["size"]}},
    "polynomial",
    "scale_rows",
    {"drop_correlated": 0.4},
    {"select": {"method": "f_score", "top": 2}},
    {"augment": {"copies": 1, "noise": 0.1}},
    {"balance": "smote"},
]
TEXT_STEPS = [
    "impute",
    {"impute": {"value": "blank", "indicator": True}},
    {"impute": {"by": "shop"}},
    "one_hot",
    "one_hot",
    {"one_hot": {"drop": "first"}},
    "label",
    "frequency",
    "target_encode",
    {"rare": 9},
    {"rare": {"min_share": 0.2}},
    {"replace": {"red": "blue", "b": None}},
    {"as_missing": ["a"]},
    {"ordinal": {"levels": ["red", "a", "blue"], "unseen": "missing"}},
    {"hash": 2},
    {"extract": "([a-e])"},
    {"multi_hot": "e"},
]
DATE_STEPS = ["impute", {"date_parts": ["month", "weekday"]}, {"elapsed": "2020-01-01"}]
ANY_STEPS = ["drop", "drop_constant", {"drop_sparse": 0.1}, "drop_missing", "dedupe"]
STEPS = {"number": NUMBER_STEPS, "flag": NUMBER_STEPS, "text": TEXT_STEPS, "date": DATE_STEPS}
LEARN_NOTHING = {
    "clip",
    "as_missing",
    "linear",
    "cyclical",
    "require",
    "cast",
    "polynomial",
    "replace",
    "hash",
}
LEARN_NOTHING |= {
    "ordinal",
    "extract",
    "date_parts",
    "elapsed",
    "drop",
    "drop_missing",
    "dedupe",
    "scale_rows",
}
# Their chances depend on where they stand in a recipe, so only their columns can be foretold.
BY_CHANCE = {"target_encode", "balance", "augment"}


def random_table(seed, rows=90):
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(rows) < 0.08), None)

    def days():
        return [date(2021, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 300, rows)]

    targets = [
        rng.normal(10, 3, rows).round(3),
        rng.integers(0, 2, rows),
        rng.choice(["low", "mid", "top"], rows, p=[0.5, 0.3, 0.2]),
    ]
    return pl.DataFrame(
        {
            "row": np.arange(rows),
            "x": with_gaps(rng.normal(3, 2, rows).round(4)),
            "color": with_gaps(rng.choice(["red", "blue", "green", "teal"], rows, p=[0.5, 0.3, 0.15, 0.05])),
            "x_far": with_gaps(rng.lognormal(1, 1, rows).round(4)),
            "color_red": rng.integers(0, 6, rows),
            "y": with_gaps(targets[seed % 3]),
            "kind": rng.choice(["a", "b", "c", "missing"], rows),
            "size": rng.normal(0, 1, rows).round(4),
            "seen": with_gaps(days()),
            "shop": rng.choice([f"s{number}" for number in range(9)], rows),
            "day": days(),
            "part": rng.choice(["train", "validation", "test"], rows, p=[0.7, 0.15, 0.15]),
        }
    )


def name_of(item):
    return item if isinstance(item, str) else next(iter(item))


class Grown:
    """`recipe`, the `table` that it is for, and the `train` and `validation` that it should give."""

    def __init__(self, seed):
        self.random, self.table = random.Random(seed), random_table(seed)
        pick = self.random.choice
        method = pick(["random", "stratified", "group", "time", "hash", "column"])
        self.roles = {"target": "y", "id": ["row"]}
        self.roles |= {"group": "shop"} if method == "group" or pick([True, False, False]) else {}
        self.roles |= {"time": "day"} if method == "time" else {}
        split = {"method": method, "seed": seed}
        split |= {"column": "part"} if method == "column" else {"validation": 0.25, "test": 0.1}
        if method == "hash" and self.roles.pop("group", None):
            self.roles["id"] = ["row", "shop"]
        self.task = "classes" if seed % 3 else "number"
        self.recipe = {**self.roles, "split": split, "prepare": [], "columns": {}, "finish": []}
        self.used, self.refused, self.claimed, self.names = set(), [], set(), 0
        self.train, self.validation = self.table, None
        self.kinds = {
            name: "number" if dtype.is_numeric() else "date" if dtype.is_temporal() else "text"
            for name, dtype in self.table.schema.items()
        }
        self.spared = {"part"} if method == "column" else set()
        # The target stays whole until the split, as the row steps of `prepare` see rows without one.
        self.table = self.train = self.table.drop_nulls("y")
        for _ in range(pick([0, 0, 1, 3])):
            self.add_item("prepare")
        parts = prepcli.fit({**self.roles, "split": split, "read": self.read()}, self.train)
        self.train, self.validation = parts.train, parts.validation
        self.kinds = {name: self.kinds[name] for name in self.train.columns}
        self.prepared = self.train.columns
        self.shops = pl.concat([self.train, self.validation]).select("row", by=pl.col("shop"))
        for _ in range(pick([1, 2, 3])):
            self.add_entry()
        for _ in range(pick([0, 1, 2, 3])):
            self.add_item("finish")

    def read(self):
        return {"types": {name: kind for name, kind in self.kinds.items() if kind in ("flag", "text")}}

    def features(self):
        roles = {*self.roles["id"], *(name for name in self.roles.values() if isinstance(name, str))}
        return [name for name in self.kinds if name not in roles]

    def choice(self):
        """A key, and the columns that it chooses."""
        pick, features = self.random.choice, self.features()
        if not features:
            return "", []
        name = pick(features)
        alike = [other for other in features if self.kinds[other] == self.kinds[name]]
        some = self.random.sample(alike, min(len(alike), pick([1, 1, 2, 3])))
        pattern = pick([name[:1] + "*", name.rpartition("_")[0] + "_*", "*" + name[-2:]])
        role = pick([self.roles["target"], "shop", "day"])
        return pick(
            [
                *[(", ".join(some), some)] * 3,
                (f"${self.kinds[name]}", alike),
                (f"${self.kinds[name]}, -{name}", [other for other in alike if other != name]),
                (pattern, [other for other in features if fnmatchcase(other, pattern)]),
                ("$rest", [other for other in features if other not in self.claimed]),
                (role, [role] if role in self.kinds else []),
            ]
        )

    def step_for(self, columns):
        kinds = {self.kinds[name].replace("flag", "number") for name in columns}
        pool = STEPS[kinds.pop()] if len(kinds) == 1 and self.random.random() < 0.9 else ANY_STEPS
        item = self.random.choice(pool)
        if self.random.random() < 0.2 and pool is not ANY_STEPS and columns != [self.roles["target"]]:
            self.names += 1
            alias = self.random.choice([f"new{self.names}_$column", f"$column_{self.names}"])
            return with_options(item, {"as": alias})
        return item

    def add_entry(self):
        key, chain = self.choice()
        chosen, items = chain, []
        for _ in range(self.random.choice([1, 2, 3, 4])):
            if key in self.recipe["columns"] or not chain:
                break
            item = self.step_for(chain)
            if (steps := self.run(with_options(item, {"columns": chain}))) is not None:
                items.append(item)
                chain = self.chain_after(steps, chain)
        if items:
            self.recipe["columns"][key] = items
            self.claimed.update(chosen)

    def chain_after(self, steps, chain):
        if not any(step.makes for step in steps) and name_of(steps[0].step) not in ("one_hot", "multi_hot"):
            return [name for name in chain if name in self.kinds]
        if steps[0].options.get("action") == "flag":
            return chain
        return [name for step in steps for name in step.makes[: 1 if step.step == "impute" else None]]

    def add_item(self, section):
        pick, (key, columns) = self.random.choice, self.choice()
        if not columns or (section == "prepare" and key == "$rest"):
            return
        self.names += 1
        name, new = columns[0], f"made{self.names}"
        if self.random.random() < 0.6:
            item = with_options(self.step_for(columns), {"columns": key})
            alone = with_options(item, {"columns": columns})
        else:
            number = self.kinds[name] in ("number", "flag")
            formula = f"`{name}` * 2 + size" if number else f"`{name}` IS NULL"
            alone = item = pick(
                [
                    {"rename": {name: new}},
                    {"derive": {pick([new, name]): formula}},
                    {"filter": f"`{name}` > 0.3141" if number else f"`{name}` IS NOT NULL"},
                    {"keep": [*self.random.sample(self.features(), len(self.features()) * 2 // 3), name]},
                    {"balance": pick(["undersample", "oversample"])},
                ]
            )
        if section == "prepare":
            free = name_of(item) in LEARN_NOTHING | {"rename", "derive", "filter"}
            held = {"shop", "day", "y", *self.spared}
            if not free or (held.intersection(columns) and name_of(item) != "rename") or name in held - {"y"}:
                return
        if self.run(alone, section) is not None:
            self.recipe[section].append(item)
            if section == "finish" and item is not alone:
                self.claimed.update(columns)
            if section == "finish" and name_of(item) == "keep":
                self.claimed.update(item["keep"])
            if item == {"rename": {name: new}}:
                self.claimed = {new if each == name else each for each in self.claimed}

    def run(self, item, section="finish"):
        """Fit one step alone. If it is refused, nothing changes."""
        step, options = next(iter(item.items()))
        target, roles, tables = self.roles["target"], dict(self.roles), [self.train, self.validation]
        if isinstance(options, dict) and "by" in options and section != "prepare":
            item = with_options(item, {"by": "by"})
            roles["id"] = [*roles["id"], "by"]
            tables = [table.join(self.shops, on="row", maintain_order="left") for table in tables]
        recipe = {**roles, "task": self.task, "split": "none", "read": self.read(), section: [item]}
        try:
            fitted = prepcli.fit(recipe, tables[0])
            held_out = None if tables[1] is None else fitted.state.apply(tables[1]).drop("by", strict=False)
        except prepcli.PrepcliError as error:
            self.refused.append((item, error))
            return None
        told, train = fitted.state.explain(), fitted.train.drop("by", strict=False)
        targets = fitted.state.targets
        if len(targets) != 1 or train[targets[0]].has_nulls() or len(train) < 25 or train.width > 40:
            return None
        if targets != [target] and step != "rename":
            return None
        if step == "rename":
            self.roles = {
                role: [options.get(each, each) for each in name] if role == "id" else options.get(name, name)
                for role, name in self.roles.items()
            }
        self.train, self.validation = train, held_out
        self.kinds = {each.name: each.type for each in told.outputs if each.name != "by"}
        self.used.add("drop_outliers" if step == "outliers" and options.get("action") == "drop" else step)
        if section != "prepare" and step not in ("augment", "balance"):
            self.claimed.update(name for each in told.steps for name in each.makes)
        return told.steps


def with_options(item, more):
    name = name_of(item)
    value = {} if isinstance(item, str) else item[name]
    if name == "replace":  # Its mapping is its only option, so it is given for each column.
        if "columns" not in more:
            return item
        mapping = value if "red" in value else next(iter(value.values()))
        columns = more["columns"]
        return {name: dict.fromkeys([columns] if isinstance(columns, str) else columns, mapping)}
    if not isinstance(value, dict):
        from prepcli.steps.registry import step_type

        value = {step_type(name).__struct_encode_fields__[0]: value}
    return {name: value | more}
