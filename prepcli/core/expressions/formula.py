"""A typed expression, and its evaluation over one batch of rows."""

from collections.abc import Sequence

import polars as pl

from prepcli.core.arrays import Mask, blanked, mask
from prepcli.core.expressions import dates, numbers
from prepcli.core.expressions.terms import DTYPES, Call, Column, Constant, Term, Value
from prepcli.core.settings import DeclaredKind


class Formula:
    """`reads` lists each column with the kind that it must be read as; `kind` is that of the result."""

    def __init__(self, root: Term, kind: DeclaredKind, names: Sequence[str]) -> None:
        self.kind = kind
        self._terms = _in_order(root)
        place = {name: index for index, name in enumerate(names)}
        columns = [term for term in self._terms if isinstance(term, Column)]
        self._columns = sorted(columns, key=lambda column: place[column.name])
        self.reads: list[tuple[str, DeclaredKind]] = [(column.name, column.kind) for column in self._columns]
        self._last_user = {operand: term for term in self._terms for operand in _operands(term)}

    def evaluate(self, columns: Sequence[pl.Series], rows: int) -> tuple[pl.Series, Mask | None]:
        """The result, and the rows with a bad value (None if there is none), which are null in it."""
        dtype = pl.Int8() if self.kind == "flag" else DTYPES[self.kind]
        if rows == 0:
            return pl.Series(dtype=dtype), None
        if rows == 1:
            # Polars and NumPy take a lone row for a scalar, and may then round another way.
            series, bad = self.evaluate([column.new_from_index(0, 2) for column in columns], 2)
            return series.head(1), None if bad is None else bad[:1]
        series, bad = self._run(dict(zip(self._columns, columns, strict=True)), rows)
        series = series.cast(dtype).alias("")
        if bad is None or not bad.any():
            return series, None
        return blanked(series, bad), bad

    def _run(self, inputs: dict[Column, pl.Series], rows: int) -> Value:
        # Term by term: as one Polars expression, the checks for bad rows would grow exponentially.
        values: dict[Term, Value] = {}
        for term in self._terms:
            if isinstance(term, Column):
                values[term] = _checked(inputs[term].cast(DTYPES[term.kind]), term.kind)
            elif isinstance(term, Constant):
                values[term] = Value(pl.Series([term.value], dtype=DTYPES[term.kind]).new_from_index(0, rows))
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
