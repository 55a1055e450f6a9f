"""The settings of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar, get_args

from msgspec.structs import asdict, replace

from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import Action, FileLayout, Format, ReadOptions, SplitOverride, Unpivot
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy
from prepcli.engine.workspace import Progress

L = TypeVar("L", bound=FileLayout)


@dataclass(frozen=True)
class Options:
    """The settings that several commands share, each under the name of its flag."""

    read: Mapping[str, Any] = field(default_factory=dict)  # `read:` options, which win over the recipe's.
    split: SplitOverride | None = None
    validation: Any = None  # A set that is given as a file or a table, and so not split from the data.
    test: Any = None
    table: Mapping[str, str] = field(default_factory=dict)  # Files to read in place of joined ones, by stem.
    history: Any = None  # The files or tables that have the earlier rows, or "none".
    allow: (
        str | Sequence[str]
    ) = ()  # The outcomes and expectations, such as "unseen", that never stop the run.
    now: str | date | None = None  # In place of the clock, for `expect: newest`.
    on_bad_value: Action = "stop"
    rejects: str | None = None
    max_bad: int | str = "5%"
    format: Format | None = None
    features_only: bool = False
    report: str | None = None
    progress: Progress | None = None
    partition_rows: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def supplied(self) -> dict[str, Any]:
        return {name: each for name in ("validation", "test") if (each := getattr(self, name)) is not None}

    def history_tables(self) -> list[Any]:
        given = self.history if isinstance(self.history, list | tuple) else [self.history]
        return [each for each in given if each is not None and not (isinstance(each, str) and each == "none")]

    def bad_value_log(self) -> BadValueLog:
        if self.rejects is not None and self.on_bad_value != "stop":
            raise UsageError("--on-bad-value and --rejects exclude each other")
        if self.on_bad_value not in get_args(Action):
            raise UsageError(f"on_bad_value must be stop, missing or reject, not {quoted(self.on_bad_value)}")
        action = self.on_bad_value if self.rejects is None else "reject"
        return BadValueLog(BadValuePolicy(action, str(self.max_bad)))

    def overriding(self, read: L) -> L:
        """With this run's `read` options, as far as it has them. `rename` and `unpivot` add to its own."""
        if not self.read:
            return read
        from prepcli.recipe.loading import read_problems

        given = dict(self.read)
        if "rename" in given:
            given["rename"] = (read.rename or {}) | given["rename"]
        if "unpivot" in given:
            unpivot = (asdict(read.unpivot) if read.unpivot else {}) | given["unpivot"]
            if "columns" not in unpivot:
                raise UsageError("--names-to and --values-to need --unpivot")
            given["unpivot"] = Unpivot(**unpivot)
        for option, problem in read_problems(ReadOptions(**given)):
            raise UsageError(f"--{option} {problem}")
        return replace(read, **{name: given[name] for name in given if name in read.__struct_fields__})
