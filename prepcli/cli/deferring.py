"""Modules that a library imports for features of its own that prepcli does not use."""

import sys
from importlib.util import find_spec, module_from_spec
from threading import RLock
from typing import Any


def defer(name: str) -> None:
    """`import name` now costs nothing, and the module's code runs when something in it is first asked for.

    `importlib.util.LazyLoader` cannot do this before Python 3.12: there the import itself wakes the module.
    """
    spec = None if name in sys.modules else find_spec(name)
    if spec is None or (loader := spec.loader) is None:
        return
    module, lock, waiting = module_from_spec(spec), RLock(), [loader]

    def look_up(attribute: str) -> Any:
        with lock:
            if waiting:
                waiting.pop().exec_module(module)
        try:
            return vars(module)[attribute]
        except KeyError:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}") from None

    vars(module)["__getattr__"] = look_up
    sys.modules[name] = module
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)
