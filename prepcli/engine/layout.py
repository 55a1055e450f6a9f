"""`fit --keep-layout`: a fit that keeps the columns, codes and selections of an earlier state."""

from collections import defaultdict
from typing import Any

import msgspec

from prepcli.data.errors import DataError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import single_names
from prepcli.engine.graph import FitTask
from prepcli.engine.plan import Plan


class KeptLayout:
    """Gives each step of one fit the parameters that it had in the earlier plan."""

    def __init__(self, earlier: Plan) -> None:
        self._earlier = earlier
        self._tasks: dict[tuple[str, ...], list[FitTask]] = defaultdict(list)
        for node in reversed(earlier.step_nodes):
            self._tasks[_key(node.fit_task)].append(node.fit_task)

    def params(self, task: FitTask) -> Any:
        """None for a step that the earlier plan lacks, or that learns nothing."""
        if not (task.step.needs_fit and (own := self._tasks[_key(task)])):
            return None
        params = own.pop().params
        try:
            params = msgspec.convert(msgspec.to_builtins(params), task.step.params_type)
            task.step.check(task.context, params)
        except (ValueError, msgspec.ValidationError):
            return None  # Its options have changed. If its columns do too, `check` says so.
        return params

    def check(self, plan: Plan) -> None:
        before, after = (single_names(each.outputs) for each in (self._earlier, plan))
        if before == after:
            return
        changes = [
            f"{how} {listed(map(quoted, names))}"
            for how, own, others in (("add", after, set(before)), ("drop", before, set(after)))
            if (names := [name for name in own if name not in others])
        ]
        raise DataError(
            f"with --keep-layout, this fit would still {' and '.join(changes) or 'reorder them'}",
            hint="the recipe or the target's classes have changed; fit without it, and train the model again",
        )


def _key(task: FitTask) -> tuple[str, ...]:
    return (task.step.name, *task.context.names, *(column.name for column in task.context.columns))
