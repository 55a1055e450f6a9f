"""What `lint` finds."""

from msgspec import Struct, field

from prepcli.core.settings import Kind


class Mistake(Struct):
    message: str
    at: str | None
    hint: str | None


class Advice(Struct):
    rule: str
    at: str
    columns: list[str]
    message: str
    reason: str
    hint: str


class Lint(Struct, kw_only=True):
    recipe: str
    data: str | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    untouched: dict[str, Kind] | None = None  # None without data, or with mistakes.
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
