"""A case is a piece of a recipe that uses a step on the table in table.py.

To add a step, add it to a file in cases/. Each file maps a step's name to its cases, by name:

    clip:
      both ends:
        recipe: "columns: {change: [clip: {min: -1, max: 1}]}"
        counts: {clipped: abs(change) > 1}

A case that needs only a recipe may be just that text. `Case` lists the other fields.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from prepcli.steps.base import HistoryStep
from prepcli.steps.registry import step_type
from tests.conformance.table import TARGETS


@dataclass(frozen=True)
class Case:
    step: str
    name: str
    # Without roles or a split. The table has the columns that it mentions, `id`, `memo` and the target.
    recipe: str
    columns: list = field(default_factory=list)  # More columns, for a step that chooses its own.
    target: str = "churned"  # Or species, or price.
    time: bool = False  # The recipe has `time: clock`, a row a day from 2021-01-01.
    files: dict = field(default_factory=dict)  # Names and texts of the files beside the recipe.
    setup: str | None = None  # A function, by its dotted name, that writes more into the recipe's folder.
    # Events, each with an SQL condition for the rows that `apply` counts. An output is `new_NAME` there.
    counts: dict = field(default_factory=dict)
    inverts: list = field(default_factory=list)  # The inputs that `invert` brings back.
    invert_tolerance: float = 1e-9
    matrix: bool = False  # It takes a matrix product, so `apply` agrees within 1e-12 and not exactly.
    tolerance: float = 1e-9  # Between fits that cut train into different partitions.
    makes_rows: bool = False
    sees_own_target: bool = False  # It is one of the exceptions that docs/laws.md lists under leaks.
    needs: list = field(default_factory=list)  # Optional modules, without which the case is skipped.

    def __str__(self):
        return f"{self.step}-{self.name}".replace(" ", "_")

    @property
    def needs_history(self):
        return issubclass(step_type(self.step), HistoryStep)

    @property
    def apply_flags(self):
        """For the whole table, which is its own history."""
        return ["--history", "none"] * self.needs_history

    def whole_recipe(self):
        roles = f"target: {self.target}\nid: id\n" + "time: clock\n" * self.time
        # With the split in a column, changing a row does not move it.
        return f"{roles}split: {{column: part}}\n{self.recipe}\n"

    def choose(self, table):
        words = set(re.findall(r"\w+", self.recipe)) - set(TARGETS)
        words |= {"id", "part", "memo", self.target, *self.columns, *["clock"] * self.time}
        return table.select(name for name in table.columns if {name, name.rstrip("0123456789")} & words)


CASES = [
    Case(step, str(name), **(fields if isinstance(fields, dict) else {"recipe": fields}))
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for step, cases in yaml.safe_load(path.read_text(encoding="utf-8")).items()
    for name, fields in cases.items()
]
