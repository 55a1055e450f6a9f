"""The flags that several commands share, and how they become the API's `Options`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted


def option(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    """A Typer option, for `Annotated`. With no `metavar`, help shows the choices."""
    if "min" in more:
        more["parser"] = partial(_whole_number, more.pop("min"), more.pop("max", None))
    return Option(*names, metavar=metavar, help=help, **more)


def _whole_number(low: int, high: int | None, text: str) -> int:
    """Typer's own message shows neither the range nor the value."""
    with suppress(ValueError):
        if low <= int(text) and (high is None or int(text) <= high):
            return int(text)
    allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise BadParameter(f"it must be a whole number {allowed}, not {quoted(text)}")


def _flag(panel: str, name: str, takes: str | tuple[str, ...] | None, help: str, **limits: int) -> Parameter:
    """It `takes` a value, one of some choices, or nothing. One with `limits` is a whole number."""
    kind: Any = list[str] if name in _REPEATED else int if limits else str
    metavar, kind = (takes, kind) if isinstance(takes, str) else (None, Literal[takes] if takes else bool)
    details = option(metavar, help, f"--{name.replace('_', '-')}", rich_help_panel=panel, **limits)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, details])


_FORMATS = "csv", "parquet", "jsonl", "arrow", "npz"
_REPEATED = "table", "history", "allow", "missing", "types", "rename", "fill_down", "unpivot"
_general, _bad, _resource = partial(_flag, ""), partial(_flag, "Bad values"), partial(_flag, "Resources")
_layout, _values = partial(_flag, "Reading files"), partial(_flag, "Parsing values")
_shape = partial(_flag, "Reshaping")

# Each of these sets the field of its name in `Options`.
REPORT = _general("report", "FILE.html", "Also write a report: one HTML file, with plots.")
TABLE = _general("table", "NAME=FILE", "Join FILE in place of the table NAME.csv. Repeatable.")
HISTORY = _general("history", "FILE|none", "Earlier rows, for lag, rolling and fill_forward. Repeatable.")
ALLOW = _general(
    "allow", "WHAT,...", "Only warn of these: unmatched, unseen, filled, clipped, or any key of `expect`."
)
NOW = _general("now", "TIME", "The time that `expect: newest` counts from (default: the clock).")
SPLIT = _general(
    "split",
    ("none", "random", "stratified", "group", "time", "hash"),
    "Split this way, whatever RECIPE says. none fits on every row.",
)
SUPPLIED = [_general(name, "FILE", f"Use this file as the {name} set.") for name in ("validation", "test")]
BAD_VALUES = [
    _bad("on_bad_value", ("stop", "missing"), "Stop (the default), or set it to missing and count it."),
    _bad("max_bad", "N|P%", "Stop if more rows are bad (default 5%)."),
]
WRITING = [
    _general("format", _FORMATS, "The output format, if no file name gives it."),
    _general("features_only", None, "Leave out the target, ids and every other column with a role."),
    *BAD_VALUES,
    _bad("rejects", "FILE", "Move rows with a bad value here, with line and reason."),
    _resource("cluster", "local|ADDRESS", "Run on Dask: on this machine, or a scheduler."),
]
_APPLY_FORMAT = _general("format", _FORMATS, "What apply will write (default: the format of DATA).")
FITTING, APPLYING = [SPLIT, *SUPPLIED, ALLOW, REPORT, *WRITING], [TABLE, HISTORY, ALLOW, NOW, *WRITING]
CLEANING = [TABLE, ALLOW, NOW, *WRITING]
CHECKING = [_APPLY_FORMAT, TABLE, HISTORY, ALLOW, NOW, REPORT, *BAD_VALUES]
MEMORY = _resource("memory", "SIZE", "A budget such as 2GB (default: half of the memory).")

# Every command that reads a table has these. Each overrides the option of its name in a recipe's `read:`.
READ = [
    _layout("encoding", "NAME", "Such as windows-1250. By default it is detected."),
    _layout("separator", ("comma", "semicolon", "tab", "bar", "space"), "The field separator."),
    _layout("quote", ("double", "single", "none"), "The mark around quoted fields."),
    _layout("escape", ("backslash", "none"), "What escapes a quote or a separator."),
    _layout("comment", "MARK", "Skip the lines that start with it."),
    _layout("sheet", "NAME|N", "A workbook's sheet, a zip file's table, or a JSON object's key."),
    _layout("skip_rows", "N", "Lines to skip above the header.", min=0),
    _layout("header_rows", "N", "How many rows the header has.", min=0, max=10),
    _layout("skip_footer", "N", "Lines to skip at the end.", min=0),
    _layout("names", "A,B,...", "Column names, for a file with no header."),
    _layout("short_rows", ("stop", "pad"), "For rows of too few fields."),
    _layout("blank_rows", ("keep", "skip"), "For rows of empty fields."),
    _layout("totals", ("keep", "skip"), "For totals and subtotals."),
    _shape("rename", "OLD=NEW", "Rename a column, before anything else. Repeatable."),
    _shape("clean_names", None, "Write names in snake case: Total Cost becomes total_cost."),
    _shape("fill_down", "COLUMNS", "An empty cell takes the value above it."),
    _shape("unpivot", "COLUMNS", "Turn each row into one row for each of these columns."),
    _shape("names_to", "NAME", "The column for their names (default variable)."),
    _shape("values_to", "NAME", "The column for their values (default value)."),
    _values("missing", "[COLUMNS=]A,B", "More missing-value markers. Repeatable."),
    _values("types", "COLUMNS=TYPE", "number, text, date or flag (boolean). Repeatable. Not with a STATE."),
    _values("decimal", ("point", "comma"), "The decimal mark."),
    _values("dates", "ORDER", "day-first, month-first, year-first or a format like %d/%m/%Y."),
    _values("locale", "CODE", "The language of month names, such as de."),
    _values("years_from", "YEAR", "The earliest year that a two-digit year can mean.", min=1000, max=9000),
    _values("timezone", "ZONE", "The zone to convert times with an offset to."),
    _values("naive_times", ("utc", "local"), "How to read times with no offset in a zoned column."),
]


def settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Options`, from the values of shared flags."""
    values = {name: _parsed(name, value) for name, value in given.items() if value is not None}
    read = {each.name: values.pop(each.name) for each in READ if each.name in values}
    parts = {"columns": "unpivot", "names_to": "names_to", "values_to": "values_to"}
    if unpivot := {key: read.pop(flag) for key, flag in parts.items() if flag in read}:
        read["unpivot"] = unpivot
    return {"read": read, **values}


def _parsed(name: str, value: Any) -> Any:
    """The value of a flag that stands for a list or a mapping."""
    match name:
        case "names":
            return [each.strip() for each in value.split(",")]
        case "table":
            return assignments(value, "--table", "NAME=FILE", paths=True)
        case "rename":
            return assignments(value, "--rename", "OLD=NEW")
        case "types":
            value = assignments(value, "--types", "COLUMNS=TYPE")
            if wrong := set(value.values()) - {"number", "text", "date", "flag"}:
                raise UsageError(f"--types: {quoted(min(wrong))} is not number, text, date or flag (boolean)")
        case "missing":
            texts, value = value, {}
            for columns, _, markers in (text.rpartition("=") for text in texts):
                value.setdefault(columns or "$all", []).extend(filter(None, markers.split(",")))
    return value


def assignments(texts: Iterable[str], flag: str, usage: str, paths: bool = False) -> dict[str, str]:
    """Parse `NAME=VALUE` texts. An extra `=` belongs to the name, or to the value if those are `paths`."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=") if paths else text.rpartition("=")
        if not (equals and name):
            raise UsageError(f"{flag} takes {usage}, not {quoted(text)}")
        found[name] = value
    return found
