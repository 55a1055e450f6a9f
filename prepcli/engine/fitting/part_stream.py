"""The parts of a fit as one stream of pieces, so that no core waits while a file is finished."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.delivery import Pieces
from prepcli.engine.running.rendering import Encode, Order, render


class PartStream:
    """Parts must be asked for in turn, and be encoded alike. A part's order is made when work gets to it."""

    def __init__(
        self, names: Sequence[str], order_of: Callable[[str], Order], workspace: Workspace, ledger: Ledger
    ) -> None:
        self._names, self._workspace, self._ledger = names, workspace, ledger
        self._order_of = cache(lambda name: _listed(order_of(name)))
        self._stream: Iterator[tuple[Any, Any]] | None = None

    def table(self, name: str, label: str) -> tuple[Sequence[str], Pieces]:
        """A part's columns and pieces."""
        order = self._order_of(name)
        rows = max(sum(map(len, order.runs)), 1)

        def pieces(encode: Encode) -> Iterator[Any]:
            if self._stream is None:
                self._stream = render(map(self._order_of, self._names), encode, self._workspace, self._ledger)
            for wanted, (run, piece) in zip(order.runs, self._stream, strict=False):
                assert run is wanted, "the parts were not taken in turn"
                self._workspace.progress(f"writing {label}", order.written.rows / rows)
                yield piece

        return order.recipient.names, pieces


def _listed(order: Order) -> Order:
    return order._replace(runs=list(order.runs))
