"""What `audit` finds."""

from typing import Literal

from msgspec import Struct, field

Check = Literal["shared-rows", "near-copies", "shared-group", "time-overlap", "giveaway", "formula"]


class Finding(Struct, omit_defaults=True):
    check: Check
    message: str
    hint: str
    columns: list[str] = field(default_factory=list)
    rows: int | None = None  # The held-out rows that it concerns.
    score: float | None = None
    example: str | None = None


class Audit(Struct, kw_only=True):
    passed: bool = True
    split: str
    rows: dict[str, int]
    sampled_rows: int  # Those of train that scores and chances were measured on.
    checks: list[Check] = field(default_factory=list)  # Those that these parts and roles allowed.
    findings: list[Finding] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # Per column, the highest first.
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
