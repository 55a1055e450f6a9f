"""`--report` is one more output of a run: refused early, and put in place with the others."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prepcli.core.errors import UsageError
from prepcli.core.words import quoted
from prepcli.files.states import STATE_NAME, decode_state
from prepcli.files.writing.outputs import Outputs

if TYPE_CHECKING:
    from prepcli.engine.fitting.fit import FitSummary
    from prepcli.engine.fitting.jobs import Dataset, Trained


def reserve_report(path: str | None, outputs: Outputs) -> None:
    if path is None:
        return
    # It also keeps `--report DATA`, with the name forgotten, from replacing a table.
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"--report needs a name that ends in .html, not {quoted(path)}")
    outputs.reserve(path)


def write_report(path: str, page: str, outputs: Outputs) -> None:
    with outputs.create(path) as file:
        file.write(_encoded(page))


class FitReport:
    def __init__(self, path: str, outputs: Outputs) -> None:
        reserve_report(path, outputs)
        self.path = path

    def look(self, data: "Dataset", trained: "Trained") -> None:
        from prepcli.insight.report.snapshot import snapshot

        self._taken = snapshot(data, trained)

    def content(self, recipe: str, data: Sequence[str], state: bytes, summary: "FitSummary") -> bytes:
        from prepcli.insight.report.fit_page import fit_page

        return _encoded(fit_page(recipe, data, decode_state(state, STATE_NAME), summary, self._taken))


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")  # A file's name may not be Unicode.
