"""One entry of the table of functions. Its signature is both its manual and its type check."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from prepcli.core.errors import RecipeError
from prepcli.core.expressions import numbers, operators
from prepcli.core.expressions.convert import convert
from prepcli.core.expressions.terms import DTYPES, Constant, Kernel, Term, TermKind, fallible
from prepcli.core.words import counted


@dataclass(frozen=True)
class Function:
    """In a signature, [x] may be left out, 'x' is fixed text, and ... stands for any number more."""

    signature: str
    doc: str
    build: Callable[..., Term]

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @property
    def parameters(self) -> list[str]:
        inside = self.signature.partition("(")[2].removesuffix(")")
        return inside.split(", ") if inside else []

    def check_count(self, given: int) -> None:
        least = sum(not parameter.startswith(("[", "...")) for parameter in self.parameters)
        most = math.inf if "..." in self.parameters else len(self.parameters)
        if not least <= given <= most:
            raise RecipeError(
                f"{self.name} cannot take {counted(given, 'argument')}", hint=f"write {self.signature}"
            )


# A parameter's name gives its kind. Any other is a number.
_KINDS: dict[str, TermKind] = {"text": "text", "part": "text", "date": "date"}
_WHOLE = frozenset({"digits", "start", "length", "n", "year", "month", "day"})


def from_kernel(signature: str, doc: str, kind: TermKind, kernel: Kernel) -> Function:
    """A function that gives a gap for a gap. Its arguments are converted as their names ask."""

    def build(*arguments: Term) -> Term:
        fixed: dict[int, str] = {}
        operands = []
        for index, (spelling, argument) in enumerate(zip(entry.parameters, arguments, strict=False)):
            parameter = spelling.strip("[]")
            if parameter.startswith("'"):
                fixed[index] = operators.fixed_text(argument, f"{parameter} in {entry.name}")
            else:
                operand = convert(argument, _KINDS.get(parameter, "number"), entry.name)
                operands.append(_whole(operand, parameter, entry.name) if parameter in _WHOLE else operand)

        def run(*series: pl.Series) -> pl.Series:
            rest = iter(series)
            values = [fixed[index] if index in fixed else next(rest) for index in range(len(arguments))]
            return kernel(*values).cast(DTYPES[kind])

        if fixed:  # A trial run, so that a wrong pattern or unit fails before any data is read.
            kinds = [operand.kind for operand in operands]
            run(*(pl.Series([0]).cast(pl.Int64 if kind == "number" else DTYPES[kind]) for kind in kinds))
        return fallible(kind, run, *operands)

    entry: Function = Function(signature, doc, build)
    return entry


def _whole(term: Term, parameter: str, name: str) -> Term:
    if isinstance(term, Constant) and isinstance(term.value, float) and not term.value.is_integer():
        raise RecipeError(f"{parameter} in {name} must be a whole number, not {term.value}")
    return fallible("number", numbers.whole, term)
