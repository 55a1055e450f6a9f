"""The grammar of expressions, and the errors for text that does not follow it."""

import math
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from lark import Lark, ParseTree, Token, UnexpectedCharacters, UnexpectedToken

from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_NESTING
from prepcli.data.messages import quoted
from prepcli.expressions.functions import CLOCK_WORDS, UNSUPPORTED, find_function
from prepcli.expressions.terms import MAX_DIGITS, NUMBER, has_too_many_digits

MAX_TOKENS = 50_000
EACH_COLUMN = "\0column"  # The name that `$column` has among an expression's columns.

_LETTER = r"[^\s\x00-\/:-@\[-^`{-\x7f‘’“”]"  # Wider than \w, which leaves out combining marks.
# The words of the terminals with a lookahead are keywords only there, so `date` can name a column.
_GRAMMAR = rf"""
?any: all | any "or"i all -> or
?all: negation | all "and"i negation -> and
?negation: test | NOT negation -> not
?test: text
    | text COMPARE text -> compare
    | text "is"i NOT? (NULL | TRUE | FALSE) -> is
    | text NOT? "in"i "(" _list ")" -> in
    | text NOT? "between"i text "and"i text -> between
    | text NOT? (LIKE | ILIKE) text -> like
?text: sum | sum ("||" sum)+ -> join
?sum: product | sum SIGN product -> arithmetic
?product: signed | product TIMES signed -> arithmetic
?signed: atom | SIGN signed -> sign | atom POWER signed -> arithmetic
?atom: "(" any ")"
    | (NAME | BACKTICKED | EACH) -> column
    | NUMBER -> number
    | TEXT -> quoted
    | (TRUE | FALSE) -> boolean
    | NULL -> null
    | _DATE TEXT -> date
    | _INTERVAL (TEXT NAME? | NUMBER NAME) -> interval
    | NAME "(" _list? ")" -> call
    | _CAST "(" any "as"i NAME NAME? ")" -> cast
    | _EXTRACT "(" NAME "from"i any ")" -> extract
    | "case"i _branches -> case
    | "case"i any _branches -> case_of
_list: any ("," any)*
_branches: ("when"i any "then"i any)+ ("else"i any)? "end"i

NOT: "not"i
NULL: "null"i
TRUE: "true"i
FALSE: "false"i
LIKE: "like"i
ILIKE: "ilike"i
_DATE.2: /(?:date|timestamp)(?=\s*')/i
_INTERVAL.2: /interval(?=\s*'|\s+[.0-9])/i
_CAST.2: /cast(?=\s*\()/i
_EXTRACT.2: /extract(?=\s*\()/i
NUMBER.2: /{NUMBER}(?!{_LETTER})/
NAME: /(?:[0-9]*+\.(?=[0-9]))?{_LETTER}+/
EACH: /\$column(?!{_LETTER})/
TEXT: /'(?:[^']|'')*+'/
BACKTICKED: /`(?:[^`]|``)*+`/
COMPARE: /<>|[<>=!]=|[<>=]/
SIGN: /\+|-(?!-)/
POWER: /\^|\*\*/
TIMES: /[*%]|\/(?!\/)/
%ignore /\s+/
"""
_VALUES = frozenset({"NAME", "BACKTICKED", "EACH", "NUMBER", "TEXT"})
_VALUE_ENDS = _VALUES | {"NULL", "TRUE", "FALSE", "RPAR", "END"}

_BACKTICKS = "a name that is not a plain word goes in backticks"
_IN_STEPS = "derive it in several steps"
_CHARACTER_HINTS = {
    "&": "write AND",
    "|": "write OR, or || to join text",
    **dict.fromkeys("!~", "write NOT"),
    "/": "for //, write floor(a / b)",
    ":": "for ::, write CAST(x AS type)",
    "-": "an expression has no -- comments; to subtract a negative, write a - (-b)",
    **dict.fromkeys("[]", "a list goes in round brackets, as in x IN (1, 2), and a name in backticks"),
    ".": f"functions are written as lower(name), and {_BACKTICKS}",
    "$": f"`$column` stands alone, with no suffix; {_BACKTICKS}",
    "?": "write if(condition, a, b)",
    **dict.fromkeys("‘’“”", "text goes in straight single quotes"),
    "'": "the quote is never closed; a quote within text is doubled: 'it''s'",
    "`": "the backtick is never closed",
}
_UNCLOSED_HINTS = {
    "LPAR": "a bracket is never closed",
    "CASE": "write CASE WHEN condition THEN a ELSE b END; a column named case goes in backticks",
}


class Expression(NamedTuple):
    """A parsed expression, before its columns' types are known."""

    tree: ParseTree  # A token is its source text. Its `value` has no quotes, and is lowercase in a keyword.
    columns: list[str]  # In order of first use.


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise RecipeError("the expression is not valid Unicode") from None
    if not text.strip():
        raise RecipeError("the expression is empty")
    tree = _tree(text)
    for call in tree.find_data("call"):
        find_function(str(call.children[0])).check_count(len(call.children) - 1)
    names = [name for column in tree.find_data("column") for name in column.scan_values(bool)]
    names.sort(key=lambda name: name.start_pos or 0)
    return Expression(tree, list(dict.fromkeys(name.value for name in names)))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr", lexer="basic")


def _tree(text: str) -> ParseTree:
    parser = _parser().parse_interactive(text)
    last, unclosed = Token("START", ""), list[Token]()
    try:
        for count, token in enumerate(_parser().lex(text)):
            if token.type == "END" and last.type not in _VALUE_ENDS:
                token.type = "NAME"
            if token.type == "LPAR" and last.type == "NAME":
                find_function(last)  # Before its arguments, which may be SQL such as COUNT(*).
            if token.type in _UNCLOSED_HINTS:
                unclosed.append(token)
            elif token.type in ("RPAR", "END"):
                del unclosed[-1:]
            if len(unclosed) > MAX_NESTING:
                raise RecipeError(
                    f"the expression is nested more than {MAX_NESTING} levels deep", hint=_IN_STEPS
                )
            if count == MAX_TOKENS:
                raise RecipeError(f"the expression is too long: over {MAX_TOKENS:,} tokens", hint=_IN_STEPS)
            token.value = _value(token)
            parser.feed_token(token)
            last = token
        tree: ParseTree = parser.feed_token(Token("$END", ""))
    except UnexpectedCharacters as error:
        raise _unexpected_character(error.char, text[error.pos_in_stream :]) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            hint = _UNCLOSED_HINTS[unclosed[-1].type] if unclosed else None
            raise RecipeError(f"the expression ends too soon, after {quoted(last)}", hint=hint) from None
        place = f"after {quoted(last)}" if last else "at the start"
        raise RecipeError(
            f"unexpected {quoted(error.token)} {place}", hint=_hint(last, error.token)
        ) from None
    return tree


def _value(token: Token) -> str:
    """Check a token, and return what it stands for."""
    if token.type == "EACH":
        return EACH_COLUMN
    if token.type == "BACKTICKED":
        return token[1:-1].replace("``", "`")
    if token.type == "TEXT":  # Cells are compared in NFC, so text must be too.
        return unicodedata.normalize("NFC", token[1:-1].replace("''", "'"))
    if token.type == "NUMBER" and math.isinf(float(token)):
        raise RecipeError(f"the number {quoted(token)} is too large")
    if token.type == "NUMBER" and has_too_many_digits(token):
        hint = "put an ID in single quotes; end a quantity with .0 to round it"
        raise RecipeError(f"the number {quoted(token)} has more than {MAX_DIGITS} digits", hint=hint)
    if token.type != "NAME":
        return token.lower()
    if not token.isidentifier():
        hint = f"{_BACKTICKS}: `{token}`" if len(token) <= 80 else _BACKTICKS
        raise RecipeError(f"{quoted(token)} is neither a number nor a plain word", hint=hint)
    if token.lower() in (*CLOCK_WORDS, "select"):
        raise RecipeError(f"{quoted(token)} is not supported", hint=_keyword_hint(token))
    if token == "None":
        raise RecipeError('"None" is not SQL', hint="write NULL, as in x IS NULL, or 'None' for the text")
    return str(token)


def _unexpected_character(character: str, rest: str) -> RecipeError:
    if character != '"':
        return RecipeError(
            f"unexpected {quoted(character)}", hint=_CHARACTER_HINTS.get(character, _BACKTICKS)
        )
    inner = rest.split('"')[1]
    shown = inner if len(inner) <= 40 else "..."
    hint = f"write '{shown}' in single quotes for text, or `{shown}` in backticks for a column"
    return RecipeError(f"double quotes are ambiguous in {quoted(inner)}", hint=hint)


def _hint(last: Token, token: Token) -> str | None:
    if last.type == "CASE":
        return _keyword_hint(last)
    if last.type == "IN":
        return "write x IN (1, 2), or contains(text, part) to look within text"
    if last.type == "IS":
        return "IS takes NULL, TRUE or FALSE; compare other values with ="
    if last.type not in _VALUE_ENDS or token.lower() in ("from", "over"):
        return _keyword_hint(token) if token.isalpha() else None
    if token.lower() == "if":
        return "write if(condition, a, b)"
    if token.type == "COMPARE":
        return "join comparisons with AND, or use BETWEEN"
    if token.type == "AS":
        return "the new column's name goes before the colon, as in total: a + b"
    return f"an operator is missing, or {_BACKTICKS}" if token.type in _VALUES else None


def _keyword_hint(word: str) -> str:
    reason = UNSUPPORTED.get(word.lower(), f"{word.upper()} is a keyword")
    return f"{reason}; for a column of that name, write `{word}`"
