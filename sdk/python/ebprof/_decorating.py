"""A scope as a decorator.

The result is a plain Python function of the same kind, because torch.compile, torch.fx and
cloudpickle take nothing else for one.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import FunctionType
from typing import Any

from ._native import Scope, enabled

Function = Callable[..., Any]

# With the function's own parameters: *args and **keywords would more than double the cost.
# Each call has a copy of the scope, or the end of one task would be sought among all the others.
_SOURCE = """
def make(_ebprof_enabled, _ebprof_scope, _ebprof_function):
    {async_}def in_scope({parameters}):
        if _ebprof_enabled():
            with _ebprof_scope.__copy__():
                return {await_}_ebprof_function({arguments})
        return {await_}_ebprof_function({arguments})
    return in_scope
"""


def decorate(scope: Scope, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(scope, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a scope decorates a function or a method, not {function!r}")
    if inspect.isasyncgenfunction(function):
        around = _around_async_generator
    else:
        around = _around_generator if inspect.isgeneratorfunction(function) else _around_call
    return functools.update_wrapper(around(scope, function), function)


def _parameters_and_arguments(function: Function) -> tuple[str, str]:
    """As source text, which holds nothing but the names of parameters."""
    if type(function) is FunctionType:
        code = function.__code__
        positional, star, double_star = inspect.getargs(code)
        if all(name.isidentifier() for name in [*positional, star or "_", double_star or "_"]):
            positional, named = positional[: code.co_argcount], positional[code.co_argcount :]
            rest = [f"*{star}"] if star else []
            more = [f"**{double_star}"] if double_star else []
            arguments = [*positional, *rest, *(f"{name}={name}" for name in named), *more]
            if code.co_posonlyargcount:
                positional.insert(code.co_posonlyargcount, "/")
            parameters = [*positional, *(rest or ["*"] * bool(named)), *named, *more]
            return ", ".join(parameters), ", ".join(arguments)
    return "*args, **keywords", "*args, **keywords"


@functools.lru_cache(maxsize=1024)
def _maker(parameters: str, arguments: str, is_async: bool) -> Callable[..., FunctionType]:
    words = {"async_": "async " * is_async, "await_": "await " * is_async}
    source = _SOURCE.format(parameters=parameters, arguments=arguments, **words)
    made: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<ebprof.scope>", "exec"), made)
    maker: Callable[..., FunctionType] = made["make"]
    return maker


def _around_call(scope: Scope, function: Function) -> Function:
    make = _maker(*_parameters_and_arguments(function), inspect.iscoroutinefunction(function))
    wrapper = make(enabled, scope, function)
    # A copy, since the interpreter specializes code for the one function that it calls.
    wrapper.__code__ = wrapper.__code__.replace()
    if type(function) is FunctionType:
        wrapper.__defaults__ = function.__defaults__
        wrapper.__kwdefaults__ = function.__kwdefaults__
    return wrapper


def _around_generator(scope: Scope, function: Function) -> Function:
    """A span for each resumption, so that the consumer's time is not counted."""

    def wrapper(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **keywords)
        del args, keywords
        resume = send = inner.send
        # Values pass through this, so that no variable keeps a batch alive.
        passing: list[Any] = [None]
        while True:
            try:
                with scope:
                    passing.append(resume(passing.pop()))
            except StopIteration as end:
                return end.value
            try:
                passing.append((yield passing.pop()))
                resume = send
            except BaseException as error:
                passing.append(error)
                resume = inner.throw

    return wrapper


def _around_async_generator(scope: Scope, function: Function) -> Function:
    async def wrapper(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **keywords)
        del args, keywords
        own = scope.__copy__()
        # The event loop must close only the wrapper, or it would close the inner one twice at once.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        passing: list[Any] = [inner.asend(None)]
        sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with own:
                    passing.append(await passing.pop())
            except StopAsyncIteration:
                return
            try:
                passing.append(inner.asend((yield passing.pop())))
            except BaseException as error:
                passing.append(inner.athrow(error))

    return wrapper
