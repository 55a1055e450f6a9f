"""Parse an expression, check its types, and evaluate it on a batch of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from prepcli.data.arrays import Mask, mask, set_missing
from prepcli.data.errors import RecipeError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import DeclaredType
from prepcli.data.values.numbers import EXACT_INTEGERS, whole_numbers
from prepcli.data.values.read_as import ReadAs
from prepcli.expressions import kernels, operators
from prepcli.expressions.functions import date_part, find_function
from prepcli.expressions.operators import cast, condition
from prepcli.expressions.terms import DTYPES, Call, ColumnTerm, Constant, Digits, Term, Value, connect, union
from prepcli.expressions.tokens import BACKTICKS, VALUE_ENDS, Token, scan

if TYPE_CHECKING:
    from lark import Lark, ParseTree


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
        self._rounded = [column for column in self._columns if column.kind in ("number", "date")]
        self.reads: list[tuple[str, ReadAs]] = [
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
        elif remainder is not None and self.kind == "number":
            # A float would round a long whole number that the expression only passed on.
            bad = union(bad, mask((remainder != 0) & series.is_not_null()))
        series = series.cast(dtype).alias("")
        if bad is None or not bad.any():
            return series, None
        return set_missing(series, bad), bad

    def _run(self, inputs: dict[ColumnTerm, Value], rows: int) -> Value:
        # Term by term: as one Polars expression, the checks for bad rows would grow exponentially.
        values: dict[Term, Value] = {}
        for term in self._terms:
            if isinstance(term, ColumnTerm):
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


def _checked(series: pl.Series, kind: DeclaredType) -> Value:
    """Mark infinities and dates outside the calendar, which Parquet can store, as bad."""
    if kind not in ("number", "date"):
        return Value(series)
    valid = kernels.finite(series) if kind == "number" else kernels.in_date_range(series)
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


_GRAMMAR = """
?any: all | any _OR all -> or
?all: negation | all _AND negation -> and
?negation: test | NOT negation -> not
?test: text
    | text COMPARE text -> compare
    | text _IS NOT? (NULL | BOOLEAN) -> is
    | text NOT? _IN _OPEN _list _CLOSE -> in
    | text NOT? _BETWEEN text _AND text -> between
    | text NOT? LIKE text -> like
?text: sum | sum (_JOIN sum)+ -> join
?sum: product | sum SIGN product -> arithmetic
?product: signed | product TIMES signed -> arithmetic
?signed: atom | SIGN signed -> sign | atom POWER signed -> arithmetic
?atom: _OPEN any _CLOSE
    | NAME -> column
    | NUMBER -> number
    | TEXT -> quoted
    | BOOLEAN -> boolean
    | NULL -> null
    | _DATE TEXT -> date
    | _INTERVAL (TEXT NAME? | NUMBER NAME) -> interval
    | FUNCTION _OPEN _list? _CLOSE -> call
    | _CAST _OPEN any _AS NAME NAME? _CLOSE -> cast
    | _EXTRACT _OPEN NAME _FROM any _CLOSE -> extract
    | _CASE _branches -> case
    | _CASE any _branches -> case_of
_list: any (_COMMA any)*
_branches: (_WHEN any _THEN any)+ (_ELSE any)? _END

%declare NAME NUMBER TEXT BOOLEAN NULL FUNCTION COMPARE SIGN TIMES POWER NOT LIKE _JOIN _OPEN _CLOSE _COMMA
%declare _OR _AND _IS _IN _BETWEEN _DATE _INTERVAL _CAST _AS _EXTRACT _FROM _CASE _WHEN _THEN _ELSE _END
"""


class SyntaxNode(NamedTuple):
    """A rule of the grammar, its own tokens, and how many operands it takes from the nodes before it."""

    rule: str
    words: tuple[str, ...]
    operands: int


@dataclass(frozen=True)
class Expression:
    """A parsed expression, before its columns' types are known."""

    text: str
    nodes: tuple[SyntaxNode, ...]  # In postfix order.

    @property
    def columns(self) -> list[str]:
        """The columns that it names, in order of first use."""
        return list(dict.fromkeys(node.words[0] for node in self.nodes if node.rule == "column"))


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise RecipeError("the expression is not valid Unicode") from None
    nodes = _postfix(_tree(scan(text)))
    for node in nodes:
        if node.rule == "call":
            find_function(node.words[0]).check_count(node.operands)
    return Expression(text, nodes)


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="any", parser="lalr", lexer="basic")


def _tree(tokens: list[Token]) -> "ParseTree":
    import lark

    parser = _parser().parse_interactive("")
    position = 0
    try:
        for token in tokens:
            parser.feed_token(lark.Token(token.type, token.value))
            position += 1
        tree: ParseTree = parser.feed_token(lark.Token("$END", ""))
    except lark.UnexpectedToken:
        raise (_misplaced(tokens, position) if position < len(tokens) else _unfinished(tokens)) from None
    return tree


def _postfix(root: "ParseTree") -> tuple[SyntaxNode, ...]:
    nodes, waiting = [], [root]
    while waiting:
        tree = waiting.pop()
        operands = [child for child in tree.children if not isinstance(child, str)]
        words = tuple(str(child) for child in tree.children if isinstance(child, str))
        nodes.append(SyntaxNode(str(tree.data), words, len(operands)))
        waiting += operands
    return tuple(reversed(nodes))


def _unfinished(tokens: list[Token]) -> RecipeError:
    if not tokens:
        return RecipeError("the expression is empty")
    types = [token.type for token in tokens]
    hint = None
    if types.count("_OPEN") > types.count("_CLOSE"):
        hint = "a bracket is never closed"
    elif types.count("_CASE") > types.count("_END"):
        hint = "write CASE WHEN condition THEN a ELSE b END; a column named case goes in backticks"
    return RecipeError(f"the expression ends too soon, after {quoted(tokens[-1].source)}", hint=hint)


def _misplaced(tokens: list[Token], position: int) -> RecipeError:
    token = tokens[position]
    if position == 0:
        return RecipeError(f"an expression cannot start with {quoted(token.source)}", hint=_keyword(token))
    last = tokens[position - 1]
    message = f"unexpected {quoted(token.source)} after {quoted(last.source)}"
    return RecipeError(message, hint=_hint(last, token))


def _hint(last: Token, token: Token) -> str | None:
    if last.type == "_CASE":
        return _keyword(last)
    if last.type == "_IN":
        return "write x IN (1, 2), or contains(text, part) to look within text"
    if last.type == "_IS":
        return "IS takes NULL, TRUE or FALSE; compare other values with ="
    if last.type not in VALUE_ENDS:
        return _keyword(token)
    if token.value == "if":
        return "write if(condition, a, b)"
    if token.type == "COMPARE":
        return "join comparisons with AND, or use BETWEEN"
    if token.type == "_AS":
        return "the new column's name goes before the colon, as in total: a + b"
    if token.type in ("NAME", "NUMBER", "TEXT", "FUNCTION"):
        return f"an operator is missing, or {BACKTICKS}"
    return None


def _keyword(token: Token) -> str | None:
    if not token.source.isalpha():
        return None
    return f"{token.value.upper()} is a keyword; for a column of that name, write `{token.source}`"


def bind(
    expression: Expression, schemas: Mapping[str, ColumnSchema], *, as_condition: bool = False
) -> Formula:
    """Check an expression against its columns' types. With `as_condition`, the result must be boolean."""
    stack: list[Term] = []
    for node in expression.nodes:
        first = len(stack) - node.operands
        stack[first:] = [_term(node, stack[first:], schemas)]
    root = condition(stack[0], "a condition") if as_condition else stack[0]
    if root.kind == "interval" or root.kind == "months":
        raise RecipeError("an interval cannot be a column", hint="add it to a date")
    return Formula(root, "number" if root.kind == "null" else root.kind, expression.columns)


def _term(node: SyntaxNode, operands: list[Term], schemas: Mapping[str, ColumnSchema]) -> Term:
    match node.rule, node.words:
        case "column", [name]:
            return _column(name, schemas)
        case "number", [digits]:
            return Constant.number(digits)
        case "quoted", [text]:
            return Constant("text", text)
        case "boolean", [word]:
            return Constant("flag", word == "true")
        case "null", _:
            return operators.NULL
        case "date", [text]:
            return kernels.date_literal(text)
        case "interval", words:
            return kernels.interval_literal(" ".join(words))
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
            return operators.negate(_term(SyntaxNode(rule, tuple(words), node.operands), operands, schemas))
        case "is", [word]:
            return operators.test(operands[0], word)
        case "in", _:
            return operators.among(*operands)
        case "between", _:
            return operators.between(*operands)
        case "like", [word]:
            return operators.like(word, *operands)
    raise AssertionError(node)


def _column(name: str, schemas: Mapping[str, ColumnSchema]) -> ColumnTerm:
    schema = schemas.get(name)
    if schema is None:
        hint = did_you_mean(name, schemas) or "text goes in single quotes"
        raise RecipeError(f"there is no column {quoted(name)}", hint=hint)
    if schema.type == "other":
        raise RecipeError(f"column {quoted(name)} has binary or nested values, which no expression can take")
    integers = Digits.LONG_INTEGERS if schema.exact else Digits.INTEGERS
    return ColumnTerm(schema.type, name, integers if schema.is_integer else Digits.FLOATS)
