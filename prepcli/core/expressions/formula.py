"""A typed expression, and its evaluation over one batch of rows."""

from collections.abc import Sequence

import polars as pl

from prepcli.core.arrays import Mask, blanked, mask
from prepcli.core.expressions import dates, numbers
from prepcli.core.expressions.terms import DTYPES, Call, Column, Constant, Digits, Term, Value, union
from prepcli.core.settings import DeclaredKind
from prepcli.core.values.forms import Form
from prepcli.core.values.numbers import EXACT_INTEGERS, whole_numbers


class Formula:
    """`reads` lists each column with the form that it must be read in; `kind` is that of the result."""

    def __init__(self, root: Term, kind: DeclaredKind, names: Sequence[str]) -> None:
        self.kind = kind
        self._terms = _in_order(root)
        place = {name: index for index, name in enumerate(names)}
        columns = [term for term in self._terms if isinstance(term, Column)]
        self._columns = sorted(columns, key=lambda column: place[column.name])
        self._rounded = [column for column in self._columns if column.kind in ("number", "date")]
        self.reads: list[tuple[str, Form]] = [
            *((column.name, "string" if column.kind == "text" else column.kind) for column in self._columns),
            *(
                (column.name, "remainder" if column.kind == "number" else "nanoseconds")
                for column in self._rounded
            ),
        ]
        self.is_integer = kind == "number" and root.digits == Digits.LONG_INTEGERS
        self._last_user = {operand: term for term in self._terms for operand in _operands(term)}

    def evaluate(self, columns: Sequence[pl.Series], rows: int) -> tuple[pl.Series, Mask | None]:
        """The result, and the rows with a bad value (None if there is none), which are null in it."""
        dtype = pl.Int8() if self.kind == "flag" else pl.Int64() if self.is_integer else DTYPES[self.kind]
        if rows == 0:
            return pl.Series(dtype=dtype), None
        if rows == 1:
            # Polars and NumPy take a lone row for a scalar, and may then round another way.
            series, bad = self.evaluate([column.new_from_index(0, 2) for column in columns], 2)
            return series.head(1), None if bad is None else bad[:1]
        inputs = {
            term: _checked(column.cast(DTYPES[term.kind]), term.kind)
            for term, column in zip(self._columns, columns, strict=False)
        }
        for term, errors in zip(self._rounded, columns[len(inputs) :], strict=True):
            if (errors != 0 if term.kind == "date" else inputs[term].series.abs() >= EXACT_INTEGERS).any():
                inputs[term] = inputs[term]._replace(remainder=errors)
        series, bad, remainder = result = self._run(inputs, rows)
        if self.is_integer:
            series = whole_numbers(series, result.remainders())
            bad = union(bad, mask(series.is_null() & result.series.is_not_null()))
        elif (
            remainder is not None and self.kind == "number"
        ):  # A float would round what the expression only moved.
            bad = union(bad, mask((remainder != 0) & series.is_not_null()))
        series = series.cast(dtype).alias("")
        if bad is None or not bad.any():
            return series, None
        return blanked(series, bad), bad

    def _run(self, inputs: dict[Column, Value], rows: int) -> Value:
        # Term by term: as one Polars expression, the checks for bad rows would grow exponentially.
        values: dict[Term, Value] = {}
        for term in self._terms:
            if isinstance(term, Column):
                values[term] = inputs[term]
            elif isinstance(term, Constant):
                series = pl.Series([term.value], dtype=DTYPES[term.kind]).new_from_index(0, rows)
                remainder = (
                    None if term.remainder is None else pl.Series([term.remainder]).new_from_index(0, rows)
                )
                values[term] = Value(series, None, remainder)
            else:
                values[term] = term.run(*(values[operand] for operand in term.operands))
                for operand in term.operands:
                    if self._last_user[operand] is term:
                        values.pop(operand, None)
        return values[self._terms[-1]]


def _checked(series: pl.Series, kind: DeclaredKind) -> Value:
    """Parquet can hold infinities, and dates beyond any calendar."""
    if kind not in ("number", "date"):
        return Value(series)
    valid = numbers.finite(series) if kind == "number" else dates.in_range(series)
    if valid.null_count() == series.null_count():
        return Value(series)
    return Value(valid, mask(valid.is_null() & series.is_not_null()))


def _operands(term: Term) -> tuple[Term, ...]:
    return term.operands if isinstance(term, Call) else ()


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
            waiting += [(operand, False) for operand in reversed(_operands(term))]
    return list(done)
