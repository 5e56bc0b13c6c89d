"""Marks spans for the ebprof profiler, and lets a program record itself.

import ebprof

with ebprof.Profile("logs"):  # or, at any time: sudo ebprof --pid PID
    for n, batch in enumerate(batches):
        with ebprof.step("train", n):
            with ebprof.scope("forward", size=len(batch)):
                ...
print(ebprof.report("logs")["verdict"]["primary"])
"""

import typing as _typing

from ._capture import Profile, start, stop
from ._platform import IS_SUPPORTED as _IS_SUPPORTED
from ._program import Error, report
from ._values import describe as _describe

if _typing.TYPE_CHECKING or _IS_SUPPORTED:
    from ._native import Scope, counter, enabled, instant, scope, step
    from ._native import store_metadata as _store_metadata
else:
    from ._idle import Scope, counter, enabled, instant, scope, step
    from ._idle import store_metadata as _store_metadata

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Profile",
    "Scope",
    "counter",
    "enabled",
    "instant",
    "metadata",
    "report",
    "scope",
    "start",
    "step",
    "stop",
]


def metadata(key: str, value: object) -> bool:
    """Describes the process, also to an ebprof that attaches later.

    Returns False if the value could not be kept for that: there is room for 32 keys.
    """
    return _store_metadata(key, str(_describe(value)))


def _remake_scope(name: str, number: int | None, args: dict[str, object]) -> Scope:
    """Pickles hold this function's name."""
    return scope(name, **args) if number is None else step(name, number, **args)
