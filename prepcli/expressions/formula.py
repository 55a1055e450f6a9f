"""Check the types of a parsed expression, and evaluate it on a batch of rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl
from lark import Token

from prepcli.data.arrays import Mask, mask, set_missing
from prepcli.data.errors import RecipeError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import DeclaredType
from prepcli.data.values.numbers import EXACT_INTEGERS, whole_numbers
from prepcli.data.values.read_as import ReadAs
from prepcli.expressions import kernels, operators
from prepcli.expressions.functions import LIKE, date_part, find_function
from prepcli.expressions.operators import condition
from prepcli.expressions.syntax import EACH_COLUMN, Expression
from prepcli.expressions.syntax import parse as parse
from prepcli.expressions.terms import (
    DTYPES,
    Call,
    ColumnTerm,
    Constant,
    Digits,
    Term,
    Value,
    checked,
    connect,
)

# What to read a column as, to get what its values lose by rounding.
_ROUNDED: dict[DeclaredType, ReadAs] = {"number": "remainder", "date": "nanoseconds"}


class Formula:
    """An expression whose types have been checked.

    `reads` lists the columns that `evaluate` takes, each with its `ReadAs`. `kind` is the type of the result.
    """

    def __init__(self, root: Term, kind: DeclaredType, names: Sequence[str]) -> None:
        self.kind = kind
        self._terms = _in_order(root)
        place = {name: index for index, name in enumerate(names)}
        columns = [term for term in self._terms if isinstance(term, ColumnTerm)]
        self._columns = sorted(columns, key=lambda column: place[column.name])
        self._rounded = [column for column in self._columns if column.kind in _ROUNDED]
        self.reads: list[tuple[str, ReadAs]] = [
            *((column.name, "string" if column.kind == "text" else column.kind) for column in self._columns),
            *((column.name, _ROUNDED[column.kind]) for column in self._rounded),
        ]
        self.is_integer = kind == "number" and root.digits == Digits.LONG_INTEGERS
        self._last_user = {operand: term for term in self._terms for operand in term.operands}

    def evaluate(self, columns: Sequence[pl.Series], rows: int) -> tuple[pl.Series, Mask | None]:
        """The result, and the rows with a bad value (None if there is none), which are null in it."""
        dtype = pl.Int8() if self.kind == "flag" else pl.Int64() if self.is_integer else DTYPES[self.kind]
        if rows == 0:
            return pl.Series(dtype=dtype), None
        if rows == 1:
            # Polars and NumPy take a lone row for a scalar, and may then round another way.
            series, bad = self.evaluate([column.new_from_index(0, 2) for column in columns], 2)
            return series.head(1), None if bad is None else bad[:1]
        values: dict[Term, Value] = {
            term: Value(column.cast(DTYPES[term.kind]))
            for term, column in zip(self._columns, columns, strict=False)
        }
        for term, errors in zip(self._rounded, columns[len(values) :], strict=True):
            # Parquet can store infinities, and dates outside the calendar.
            value = checked(kernels.finite if term.kind == "number" else kernels.in_date_range, values[term])
            is_rounded = errors != 0 if term.kind == "date" else value.series.abs() >= EXACT_INTEGERS
            values[term] = value._replace(remainder=errors) if is_rounded.any() else value
        result = self._run(values, rows)
        if self.is_integer:
            result = checked(partial(whole_numbers, errors=result.remainders()), result)
        series, bad, remainder = result
        if remainder is not None and self.kind == "number":
            # A float would round a long whole number that the expression only passed on.
            bad = bad | mask((remainder != 0) & series.is_not_null())
        return set_missing(series.cast(dtype), bad).alias(""), bad if bad.any() else None

    def _run(self, values: dict[Term, Value], rows: int) -> Value:
        # Term by term: as one Polars expression, the checks for bad rows would grow exponentially.
        for term in self._terms:
            if isinstance(term, Constant):
                values[term] = term.repeated(rows)
            elif isinstance(term, Call):
                values[term] = term.run(*(values[operand] for operand in term.operands))
                for operand in term.operands:
                    if self._last_user[operand] is term:
                        values.pop(operand, None)
        return values[self._terms[-1]]


def _in_order(root: Term) -> list[Term]:
    """Each term once, after its operands. A loop, since a long sum is as deep as it is long."""
    done: dict[Term, None] = {}
    waiting = [(root, False)]
    while waiting:
        term, ready = waiting.pop()
        if ready:
            done[term] = None
        elif term not in done:
            waiting.append((term, True))
            waiting += [(operand, False) for operand in reversed(term.operands)]
    return list(done)


# The term of each rule of the grammar, from the rule's operands and words. A NOT among them is applied last.
_RULES: dict[str, Callable[..., Term]] = {
    "or": lambda left, right: connect("OR", condition(left, "OR"), condition(right, "OR")),
    "and": lambda left, right: connect("AND", condition(left, "AND"), condition(right, "AND")),
    "not": lambda term: term,
    "compare": operators.compare,
    "is": operators.test,
    "in": operators.among,
    "between": operators.between,
    "like": lambda text, word, pattern: LIKE[word].build(text, pattern),
    "join": operators.join,
    "arithmetic": operators.arithmetic,
    "sign": operators.sign,
    "number": Constant.number,
    "quoted": partial(Constant, "text"),
    "boolean": lambda word: Constant("flag", word == "true"),
    "null": lambda _: operators.NULL,
    "date": kernels.date_literal,
    "interval": kernels.interval_literal,
    "call": lambda name, *arguments: find_function(name).build(*arguments),
    "cast": operators.cast,
    "extract": date_part,
    "case": operators.case,
    "case_of": operators.case_of,
}


def bind(
    expression: Expression,
    schemas: Mapping[str, ColumnSchema],
    *,
    as_condition: bool = False,
    each: str = EACH_COLUMN,
) -> Formula:
    """Check an expression against its columns' types. With `as_condition`, the result must be boolean.

    `each` is the name of the column that `$column` stands for.
    """
    names = {name: each if name == EACH_COLUMN else name for name in expression.columns}
    rules: dict[str, Callable[..., Term]] = {**_RULES, "column": lambda name: _column(names[name], schemas)}
    terms: dict[int, Term] = {}
    for node in expression.tree.iter_subtrees():  # Operands come first, and the root last.
        parts = [part for part in node.children if not (isinstance(part, Token) and part.type == "NOT")]
        root = rules[node.data](
            *(part.value if isinstance(part, Token) else terms[id(part)] for part in parts)
        )
        terms[id(node)] = root = operators.negate(root) if len(parts) < len(node.children) else root
    root = condition(root, "a condition") if as_condition else root
    if root.kind == "interval" or root.kind == "months":
        raise RecipeError("an interval cannot be a column", hint="add it to a date")
    return Formula(root, "number" if root.kind == "null" else root.kind, list(names.values()))


def _column(name: str, schemas: Mapping[str, ColumnSchema]) -> ColumnTerm:
    schema = schemas.get(name)
    if schema is None:
        hint = did_you_mean(name, schemas) or "text goes in single quotes"
        raise RecipeError(f"there is no column {quoted(name)}", hint=hint)
    if schema.durations:
        return ColumnTerm("number", name, Digits.FLOATS)
    if schema.type == "other":
        raise RecipeError(f"column {quoted(name)} has binary or nested values, which no expression can take")
    integers = Digits.LONG_INTEGERS if schema.exact else Digits.INTEGERS
    return ColumnTerm(schema.type, name, integers if schema.is_integer else Digits.FLOATS)
