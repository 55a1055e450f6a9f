"""Decides each input's schema: from its values, the recipe's `read` section and what the steps need."""

from collections.abc import Mapping

from msgspec.structs import replace

from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values.type_inference import TypeCounts, infer_schema
from prepcli.engine.draft import Draft
from prepcli.engine.names import DeclaredTypes
from prepcli.recipe.model import Recipe


def infer_schemas(
    recipe: Recipe,
    counts: Mapping[str, TypeCounts],
    table: str,
    sampled: bool = False,
    earlier: Draft | None = None,
) -> Draft:
    """A draft of the recipe whose inputs have their schemas, and which lists all of the recipe's mistakes.

    An `earlier` draft of it, with no mistakes, is used again if the counts have changed nothing.
    """
    types = {name: infer_schema(found, ColumnSchema("text"), None).type for name, found in counts.items()}
    declared = DeclaredTypes(recipe, types, table)
    schemas = {
        name: _schema(found, declared, name, declared.kinds.get(name)) for name, found in counts.items()
    }
    draft = earlier if earlier and earlier.holds_for(schemas) else Draft(recipe, schemas, table, sampled)
    # Text that steps need as numbers or dates, and as nothing else, is that for every step. It is still
    # stored as text, so that if it is also written untouched, codes keep their leading zeros.
    # So it is with Parquet's durations.
    retyped = {
        name: replace(_schema(counts[name], declared, name, kind), stored=schemas[name].stored)
        for name, needs in draft.needs.items()
        for kind in ("number", "date")
        if needs - {"key", "remainder", "nanoseconds"} == {kind}
        and (schemas[name].type == "text" or (kind == "number" and schemas[name].durations))
        and name not in declared.kinds
    }
    if retyped:
        draft = Draft(recipe, schemas | retyped, table, sampled)
    nodes = draft.plan.step_nodes
    if joined := {name: each.type for node in nodes for name, each in node.context.table.items()}:
        declared = DeclaredTypes(recipe, joined | types, table)  # `read` may name a side table's columns too.
    draft.mistakes[:0] = [*recipe.mistakes, *declared.mistakes]
    return draft


def _schema(counts: TypeCounts, declared: DeclaredTypes, name: str, kind: ColumnType | None) -> ColumnSchema:
    schema = infer_schema(counts, declared.schemas[name], kind)
    # The recipe's day order and zone are saved only where they can matter.
    if schema.type in ("flag", "other"):
        return replace(schema, dates=None, years_from=None, timezone=None, naive_times=None)
    return schema
