"""Profiles, suggested recipes, lint, audit, drift checks, comparisons and reports."""

from collections.abc import Iterable

from msgspec import Struct

from prepcli.data.messages import Note


class AnalysisResult(Struct, kw_only=True):
    """The base of each command's result, which `--json` prints."""

    notices: list[str] = []
    warnings: list[str] = []

    def add_notes(self, notes: Iterable[Note]) -> None:
        for note in notes:
            (self.warnings if note.warning else self.notices).append(note.text)
