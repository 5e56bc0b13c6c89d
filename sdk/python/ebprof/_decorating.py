"""A scope as a decorator. Each kind of function stays of its kind, as `inspect` sees it."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

Function = Callable[..., Any]
Scope = AbstractContextManager[None]
Traced = Callable[[Scope, Function], Function]


def decorate(scope: Scope, function: Any, traced: Traced) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(scope, function.__func__, traced))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a scope decorates a function or a method, not {function!r}")
    if inspect.iscoroutinefunction(function):
        wrapper = _around_coroutine(scope, function)
    elif inspect.isasyncgenfunction(function):
        wrapper = _around_async_generator(scope, function)
    elif inspect.isgeneratorfunction(function):
        wrapper = _around_generator(scope, function, traced)
    else:
        # It forwards attributes, so a callable object's own need not be copied.
        updated = functools.WRAPPER_UPDATES if inspect.isfunction(function) else ()
        return functools.update_wrapper(traced(scope, function), function, updated=updated)
    return functools.update_wrapper(wrapper, function)


def reduce(wrapper: Function, scope: Function, function: Function) -> str | tuple[Any, ...]:
    """By name if that leads to it, as for any function, and otherwise by its parts."""
    name = getattr(wrapper, "__qualname__", "")
    found: object = sys.modules.get(wrapper.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is wrapper else (scope, (function,))


def _around_coroutine(scope: Scope, function: Function) -> Function:
    async def wrapper(*args: Any, **keywords: Any) -> Any:
        with scope:
            return await function(*args, **keywords)

    return wrapper


def _around_generator(scope: Scope, function: Function, traced: Traced) -> Function:
    """A span for each resumption, so that the consumer's time is not counted."""

    def wrapper(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **keywords)
        del args, keywords
        resume = send = traced(scope, inner.send)
        # Values pass through this, so that no variable keeps a batch alive.
        passing: list[Any] = [None]
        while True:
            try:
                passing.append(resume(passing.pop()))
            except StopIteration as end:
                return end.value
            try:
                passing.append((yield passing.pop()))
                resume = send
            except BaseException as error:
                passing.append(error)
                resume = traced(scope, inner.throw)

    return wrapper


def _around_async_generator(scope: Scope, function: Function) -> Function:
    async def wrapper(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **keywords)
        del args, keywords
        # The event loop must close only the wrapper, or it would close the inner one twice at once.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        passing: list[Any] = [inner.asend(None)]
        sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with scope:
                    passing.append(await passing.pop())
            except StopAsyncIteration:
                return
            try:
                passing.append(inner.asend((yield passing.pop())))
            except BaseException as error:
                passing.append(inner.athrow(error))

    return wrapper
