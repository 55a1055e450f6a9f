"""A column as the recipe sees it at one point: its name, type and role, and where its values are."""

from typing import Literal, NamedTuple

from prepcli.core.settings import Kind
from prepcli.core.values.meaning import Meaning

Role = Literal["target", "id", "group", "time"]

# Values are kept under slots, not names. A step fills new slots and changes none, so steps can run in any
# order that their inputs allow, and an earlier version of a column stays within reach.
Slot = int


class Cycle(NamedTuple):
    """Values that come round again, as months do."""

    period: float
    start: float = 0


class Column(NamedTuple):
    name: str
    meaning: Meaning
    slot: Slot
    position: tuple[int, ...]  # Columns are written in the order of these.
    role: Role | None = None
    typed: bool = False  # A step made its values, so they need no reading to be of its type.
    numeric: bool = False  # It is text made from numbers, so its levels sort as those.
    cycle: Cycle | None = None

    @property
    def kind(self) -> Kind:
        return self.meaning.type
