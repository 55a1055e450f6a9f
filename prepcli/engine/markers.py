"""The error for text such as NA, which may be a category or a missing value."""

from collections.abc import Iterable, Mapping

from prepcli.data.errors import AmbiguousMarkers, DataError
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import ColumnSchema
from prepcli.engine.draft import Draft
from prepcli.recipe.model import Recipe, json_quoted

_MOST_NAMED = 50


def markers_error(recipe: Recipe, schemas: Mapping[str, ColumnSchema], first: AmbiguousMarkers) -> DataError:
    """Name every column that the step would stop on, and the line of the recipe that resolves them all."""
    plan = Draft(recipe, schemas, "", placeholders=True).plan
    found: dict[str, tuple[str, ...]] = {}
    for node in plan.step_nodes:
        if node.step.name == first.step and (markers := node.context.column.schema.ambiguous_markers):
            # `read` takes the name that the column had before any step.
            sources = [plan.inputs[slot] for slot in plan.graph.upstream([node.context.column.slot])[1]]
            own = (column for column in sources if set(markers) <= set(column.schema.ambiguous_markers))
            found[next(own, node.context.column).name] = markers
    found = found or {first.column: first.markers}
    markers = tuple(sorted({marker for own in found.values() for marker in own}))
    ambiguous = {name for name, schema in schemas.items() if schema.ambiguous_markers}
    if len(found) > 1 and ambiguous == set(found) and not recipe.read.missing:
        missing, category = _list(markers), "[]"
    else:
        missing, category = _mapping(found), _mapping(dict.fromkeys(found, ()))
    hint = f"for a missing value, add `read: {{missing: {missing}}}`; "
    hint += f"for a category, `read: {{missing: {category}}}`"
    names = listed(map(quoted, found), _MOST_NAMED)
    if len(found) > 1:
        names = f"{counted(len(found), 'column')} ({names})"
        hint += "; `missing` can also give each column a list of its own"
    problem = f"training rows have {listed(map(quoted, markers))}, which may be a category or a missing value"
    return DataError(f"{first.step} on {names}: {problem}", at=first.at, hint=hint)


def _list(markers: Iterable[str]) -> str:
    return f"[{', '.join(map(json_quoted, markers))}]"


def _mapping(markers: Mapping[str, Iterable[str]]) -> str:
    return "{" + ", ".join(f"{json_quoted(name)}: {_list(own)}" for name, own in markers.items()) + "}"
