"""Whether a split shuffles rows that have an order in time."""

import re

from prepcli.core.recipe import Recipe
from prepcli.engine.planning.plan import Plan

# Such a date describes a row's subject, as an age does, and does not say when the row happened.
_ATTRIBUTE = re.compile(r"birth|born|\bdob\b|sign(ed)? ?up|join|regist|hire|founded|built|since|expir")


def name_words(name: str) -> str:
    """`customerID` and `customer_id` are both "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def shuffled_dates(recipe: Recipe, plan: Plan) -> list[str]:
    method, roles = recipe.split and recipe.split.method, recipe.roles
    if method not in ("random", "stratified", "hash") or (method == "hash" and roles.group):
        return []
    if roles.time:
        return [roles.time]
    return [c.name for c in plan.inputs if c.kind == "date" and not _ATTRIBUTE.search(name_words(c.name))]
