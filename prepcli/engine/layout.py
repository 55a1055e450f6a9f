"""`fit --keep-layout`: a fit that keeps the columns, codes and selections of an earlier state."""

from collections import Counter, defaultdict
from typing import Any

import msgspec

from prepcli.data.errors import DataError
from prepcli.data.messages import listed, quoted
from prepcli.engine.graph import FitTask
from prepcli.engine.plan import Plan
from prepcli.steps.base import is_explicit_path

_HINT = "use the recipe that the state was fitted with; or fit without it, and train the model again"
_FREE_OPTIONS = "unseen", "max_levels"  # They change no name or code.


class KeptLayout:
    """Gives each step of one fit the layout that it had in the earlier plan."""

    def __init__(self, earlier: Plan) -> None:
        self._earlier = earlier
        self._tasks: dict[tuple[str, ...], list[FitTask]] = defaultdict(list)
        for task in reversed(_with_layout(earlier)):
            self._tasks[_key(task)].append(task)

    def params(self, task: FitTask) -> Any:
        """None if the step has no layout, or the earlier plan lacks it."""
        if not (own := self._tasks.get(_key(task))):
            return None
        earlier = own.pop()
        old, new = _options(earlier), _options(task)
        if changed := [name for name in old if old[name] != new.get(name)]:
            message = f"with --keep-layout, {_named(_key(task))} cannot change its {listed(changed)}"
            raise DataError(message, at=task.at, hint=_HINT)
        try:
            task.step.check(task.context, earlier.params)
        except ValueError:
            return None  # Its columns have changed, which `check` reports.
        return earlier.params

    def check(self, plan: Plan) -> None:
        """Raise unless the finished plan has the earlier one's columns, and the steps that decide them."""
        before, after = ({n: c.kind for c in own.outputs for n in c.names} for own in (self._earlier, plan))
        old, new = (Counter(map(_key, _with_layout(own))) for own in (self._earlier, plan))
        changes = {
            "add": [quoted(name) for name in after if name not in before] or list(map(_named, new - old)),
            "drop": [quoted(name) for name in before if name not in after] or list(map(_named, old - new)),
            "change the type of": [
                quoted(name) for name in before if after.get(name, before[name]) != before[name]
            ],
        }
        text = " and ".join(f"{how} {listed(names)}" for how, names in changes.items() if names)
        if text or list(before) != list(after):
            raise DataError(f"with --keep-layout, this fit would still {text or 'move columns'}", hint=_HINT)


def _with_layout(plan: Plan) -> list[FitTask]:
    return [node.fit_task for node in plan.step_nodes if getattr(node.fit_task.params, "is_layout", False)]


def _key(task: FitTask) -> tuple[str, ...]:
    return (task.step.name, *(column.name for column in task.context.columns))


def _named(key: tuple[str, ...]) -> str:
    return f"{key[0]} on {listed(map(quoted, key[1:]), 3)}"


def _options(task: FitTask) -> dict[str, Any]:
    """A model's folder may have moved; its digest says whether it is the same."""
    moved = (name for name in task.step.traits.paths_or_names if is_explicit_path(getattr(task.step, name)))
    found: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(task.step))
    return found | dict.fromkeys([*_FREE_OPTIONS, *moved])
