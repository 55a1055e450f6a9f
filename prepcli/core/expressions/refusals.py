"""What the language leaves out on purpose, and what to write instead."""

from prepcli.core.errors import RecipeError
from prepcli.core.words import quoted

CLOCK_WORDS = frozenset({"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"})

_ONE_ROW = "an expression sees one row alone"
_SAME_OUTPUT = "the same data must give the same output"

# Names, the reason and a hint.
_FUNCTIONS = [
    (
        "avg mean median mode count std stddev stddev_pop stddev_samp var variance var_pop var_samp corr "
        "quantile quantile_cont percentile percentile_cont percentile_disc string_agg group_concat array_agg",
        f"is an aggregate, and {_ONE_ROW}",
        "steps such as scale, impute and frequency learn from the train rows",
    ),
    ("sum", f"is an aggregate, and {_ONE_ROW}", "to add columns, write a + b"),
    ("min max", f"is an aggregate, and {_ONE_ROW}", "within a row, use least(a, b) or greatest(a, b)"),
    (
        "lag lead row_number rank dense_rank percent_rank cume_dist ntile first last first_value last_value "
        "nth_value cumsum shift over",
        f"is a window over other rows, and {_ONE_ROW}",
        None,
    ),
    ("select from exists", f"starts a subquery, and {_ONE_ROW}", "the join step reads another table"),
    (
        " ".join(["now today getdate sysdate", *CLOCK_WORDS]),
        f"reads the clock, and {_SAME_OUTPUT}",
        "write the date out, as in DATE '2024-01-31'",
    ),
    ("random rand randn uuid gen_random_uuid newid", f"draws by chance, and {_SAME_OUTPUT}", None),
    ("log", "has a different base in each dialect of SQL", "write ln(x), log10(x) or log2(x)"),
    ("try_cast safe_cast", "would blank values uncounted", "use CAST, with --on-bad-value missing"),
]
_REASONS = {name: (reason, hint) for names, reason, hint in _FUNCTIONS for name in names.split()}

# Functions from other languages that have another form here.
FUNCTION_HINTS = {
    name: hint
    for names, hint in [
        ("int float str bool date to_date to_number", "convert with CAST, as in CAST(x AS INTEGER)"),
        ("datediff date_diff timestampdiff age", "subtract the dates: later - earlier is in days"),
        ("dateadd date_add date_sub", "add an interval, as in d + INTERVAL '3 days'"),
        ("isnull isna isnan notnull notna", "write x IS NULL or x IS NOT NULL"),
        ("dayofweek dow", "weekday(d) counts from Monday, which is 0"),
        ("regexp_replace", "use the regex_replace step"),
        ("clip clamp", "write least(greatest(x, low), high), or use the clip step"),
        ("where", "write if(condition, a, b)"),
        ("strip", "write trim(text)"),
    ]
    for name in names.split()
}

BACKTICKS = "a name that is not a plain word goes in backticks"
SYMBOL_HINTS = {
    symbol: hint
    for symbols, hint in [
        ("& &&", "write AND"),
        ("|", "write OR, or || to join text"),
        ("! ~", "write NOT"),
        ("//", "write floor(a / b)"),
        ("::", "write CAST(x AS type)"),
        ("--", "an expression has no comments; to subtract a negative, write a - (-b)"),
        ("[ ]", "a list goes in round brackets, as in x IN (1, 2), and a name in backticks"),
        (".", f"functions are written as lower(name), and {BACKTICKS}"),
        ("?", "write if(condition, a, b)"),
        ("‘ ’ “ ”", "text goes in straight single quotes"),
    ]
    for symbol in symbols.split()
}


def refuse(word: str) -> None:
    """Stop at a word that would look past the row, or whose meaning would be a guess."""
    if word.lower() in _REASONS:
        reason, hint = _REASONS[word.lower()]
        raise RecipeError(f"{quoted(word)} {reason}", hint=hint)
