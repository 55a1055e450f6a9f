"""A parsed expression and the kinds of its columns, to a formula."""

from collections.abc import Mapping

from prepcli.core.errors import RecipeError
from prepcli.core.expressions import dates, operators
from prepcli.core.expressions.convert import cast, condition
from prepcli.core.expressions.formula import Formula
from prepcli.core.expressions.functions import date_part, find_function
from prepcli.core.expressions.parse import Expression, Node
from prepcli.core.expressions.terms import Column, Constant, Digits, Term, connect
from prepcli.core.values.meaning import Meaning
from prepcli.core.words import did_you_mean, quoted

__all__ = ["Formula", "bind"]


def bind(expression: Expression, meanings: Mapping[str, Meaning], *, as_condition: bool = False) -> Formula:
    """Check the types. With `as_condition`, the result must be a flag."""
    stack: list[Term] = []
    for node in expression.nodes:
        first = len(stack) - node.operands
        stack[first:] = [_term(node, stack[first:], meanings)]
    root = condition(stack[0], "a condition") if as_condition else stack[0]
    if root.kind == "interval" or root.kind == "months":
        raise RecipeError("an interval cannot be a column", hint="add it to a date")
    return Formula(root, "number" if root.kind == "null" else root.kind, expression.columns)


def _term(node: Node, operands: list[Term], meanings: Mapping[str, Meaning]) -> Term:
    match node.rule, node.words:
        case "column", [name]:
            return _column(name, meanings)
        case "number", [digits]:
            return Constant.number(digits)
        case "quoted", [text]:
            return Constant("text", text)
        case "flag", [word]:
            return Constant("flag", word == "true")
        case "null", _:
            return operators.NULL
        case "date", [text]:
            return dates.date_literal(text)
        case "interval", words:
            return dates.interval_literal(" ".join(words))
        case "call", [name]:
            return find_function(name).build(*operands)
        case "cast", words:
            return cast(operands[0], " ".join(words).lower())
        case "extract", [part]:
            return date_part(part, *operands)
        case "case", _:
            return operators.case(*operands)
        case "case_of", _:
            return operators.case_of(*operands)
        case "arithmetic", [symbol]:
            return operators.arithmetic(symbol, *operands)
        case "sign", [symbol]:
            return operators.sign(symbol, *operands)
        case "join", _:
            return operators.join(*operands)
        case "compare", [symbol]:
            return operators.compare(symbol, operands[0], operands[1])
        case "and", _:
            return connect("and", *(condition(operand, "AND") for operand in operands))
        case "or", _:
            return connect("or", *(condition(operand, "OR") for operand in operands))
        case "not", _:
            return operators.negate(*operands)
        case rule, ["not", *words]:
            return operators.negate(_term(Node(rule, tuple(words), node.operands), operands, meanings))
        case "is", [word]:
            return operators.test(operands[0], word)
        case "in", _:
            return operators.among(*operands)
        case "between", _:
            return operators.between(*operands)
        case "like", [word]:
            return operators.like(word, *operands)
    raise AssertionError(node)


def _column(name: str, meanings: Mapping[str, Meaning]) -> Column:
    meaning = meanings.get(name)
    if meaning is None:
        hint = did_you_mean(name, meanings) or "text goes in single quotes"
        raise RecipeError(f"there is no column {quoted(name)}", hint=hint)
    if meaning.type == "other":
        raise RecipeError(
            f"column {quoted(name)} holds binary or nested values, which no expression can take"
        )
    integers = Digits.LONG_INTEGERS if meaning.exact else Digits.INTEGERS
    return Column(meaning.type, name, integers if meaning.is_integer else Digits.FLOATS)
