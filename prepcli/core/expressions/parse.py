"""The grammar. An expression comes out flat, so that no length of it can overflow the stack."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from prepcli.core.errors import RecipeError
from prepcli.core.expressions.functions import find_function
from prepcli.core.expressions.refusals import BACKTICKS
from prepcli.core.expressions.tokens import VALUE_ENDS, Token, scan
from prepcli.core.words import quoted

if TYPE_CHECKING:
    from lark import Lark, ParseTree

_GRAMMAR = """
?any: all | any _OR all -> or
?all: negation | all _AND negation -> and
?negation: test | NOT negation -> not
?test: text
    | text COMPARE text -> compare
    | text _IS NOT? (NULL | FLAG) -> is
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
    | FLAG -> flag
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

%declare NAME NUMBER TEXT FLAG NULL FUNCTION COMPARE SIGN TIMES POWER NOT LIKE _JOIN _OPEN _CLOSE _COMMA
%declare _OR _AND _IS _IN _BETWEEN _DATE _INTERVAL _CAST _AS _EXTRACT _FROM _CASE _WHEN _THEN _ELSE _END
"""


class Node(NamedTuple):
    """A rule of the grammar, its own tokens, and how many operands it takes from the nodes before it."""

    rule: str
    words: tuple[str, ...]
    operands: int


@dataclass(frozen=True)
class Expression:
    text: str
    nodes: tuple[Node, ...]  # In postfix order.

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


def _postfix(root: "ParseTree") -> tuple[Node, ...]:
    nodes, waiting = [], [root]
    while waiting:
        tree = waiting.pop()
        operands = [child for child in tree.children if not isinstance(child, str)]
        words = tuple(str(child) for child in tree.children if isinstance(child, str))
        nodes.append(Node(str(tree.data), words, len(operands)))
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
    return RecipeError(f"the expression ends too soon, after {quoted(tokens[-1].spelling)}", hint=hint)


def _misplaced(tokens: list[Token], position: int) -> RecipeError:
    token = tokens[position]
    if position == 0:
        return RecipeError(f"an expression cannot start with {quoted(token.spelling)}", hint=_keyword(token))
    last = tokens[position - 1]
    message = f"unexpected {quoted(token.spelling)} after {quoted(last.spelling)}"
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
    if not token.spelling.isalpha():
        return None
    return f"{token.value.upper()} is a keyword; for a column of that name, write `{token.spelling}`"
