"""Stands in for the extension where ebprof does not run, and does nothing."""

from typing import TypeVar

_Function = TypeVar("_Function")


class Scope:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *raised: object) -> None:
        pass

    def __call__(self, function: _Function, /) -> _Function:
        return function


def scope(*given: object, **args: object) -> Scope:
    return Scope()


def instant(*given: object, **args: object) -> None:
    pass


def enabled() -> bool:
    return False


def store_metadata(key: str, value: str, /) -> bool:
    return True


step = scope
counter = instant
