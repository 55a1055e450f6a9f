"""Modules that a library imports for features of its own that prepcli does not use."""

import sys
from importlib.util import find_spec, module_from_spec
from threading import RLock
from types import ModuleType
from typing import Any


def defer(name: str) -> None:
    """`import name` now costs nothing, and the module's code runs when something in it is first asked for.

    `importlib.util.LazyLoader` cannot do this in Python 3.11: there the import itself wakes the module.
    """
    spec = None if name in sys.modules else find_spec(name)
    if spec is None or spec.loader is None:
        return
    lock, waiting = RLock(), [spec.loader]

    class Waiting(ModuleType):
        def __getattribute__(self, attribute: str) -> Any:
            if attribute not in ("__spec__", "__class__"):
                with lock:  # No other thread may see it half run.
                    if waiting:
                        waiting.pop().exec_module(self)
                        self.__class__ = ModuleType  # type: ignore[assignment]
            return ModuleType.__getattribute__(self, attribute)

    module = sys.modules[name] = module_from_spec(spec)
    module.__class__ = Waiting
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)
