"""What `init`, `lint` and `audit` take from the names of columns."""

from prepcli.analysis.lineage import name_words
from prepcli.engine import Plan


def column_names(plan: Plan) -> list[str]:
    """The names of the inputs, and of every column that a step makes."""
    made = (column for node in plan.step_nodes for column in node.outputs)
    return [column.name for column in (*plan.inputs, *plan.prepared.values(), *made)]


def is_period(name: str) -> bool:
    """Whether a column is named like a count of time."""
    return name_words(name) in ("year", "yr", "fiscal year", "date", "time", "period", "wave")
