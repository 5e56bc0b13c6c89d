"""A scope as a decorator.

The result is a plain Python function of the same kind, because torch.compile, torch.fx and
cloudpickle take nothing else for one. It is compiled with the function's own parameters: *args and
**keywords would more than double the cost, and put off a wrong call's TypeError until a generator
or coroutine is first resumed.
"""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from ._native import Scope, enabled

Function = Callable[..., Any]

# A parameter hides whatever has its name, so all else that these use begins with _ebprof_, or is
# assigned only after the call. Each call has a copy of the scope, or the end of one task would be
# sought among all the others.
_FUNCTION = """
    def in_scope({parameters}):
        if _ebprof_enabled():
            with _ebprof_scope.__copy__():
                return _ebprof_function({arguments})
        return _ebprof_function({arguments})
"""
_COROUTINE = _FUNCTION.replace("def ", "async def ").replace("return ", "return await ")

# A span for each resumption, so that the consumer's time is not counted. Values go through
# `passing`, so that no variable keeps a batch alive.
_GENERATOR = """
    def in_scope({parameters}):
        _ebprof_inner = _ebprof_function({arguments})
        del ({names})
        resume = send = _ebprof_inner.send
        passing = [None]
        while True:
            try:
                if _ebprof_enabled():
                    with _ebprof_scope:
                        passing.append(resume(passing.pop()))
                else:
                    passing.append(resume(passing.pop()))
            except StopIteration as end:
                return end.value
            try:
                passing.append((yield passing.pop()))
                resume = send
            except BaseException as error:
                passing.append(error)
                resume = _ebprof_inner.throw
"""

_ASYNC_GENERATOR = """
    async def in_scope({parameters}):
        _ebprof_inner = _ebprof_function({arguments})
        del ({names})
        own = _ebprof_scope.__copy__()
        passing = [_ebprof_begin(_ebprof_inner)]
        while True:
            try:
                if _ebprof_enabled():
                    with own:
                        passing.append(await passing.pop())
                else:
                    passing.append(await passing.pop())
            except StopAsyncIteration:
                return
            try:
                passing.append(_ebprof_inner.asend((yield passing.pop())))
            except BaseException as error:
                passing.append(_ebprof_inner.athrow(error))
"""


def decorate(scope: Scope, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(scope, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a scope decorates a function or a method, not {function!r}")
    flags = _flags(function)
    if flags & inspect.CO_ASYNC_GENERATOR:
        source = _ASYNC_GENERATOR
    elif flags & inspect.CO_GENERATOR:
        source = _GENERATOR
    else:
        source = _COROUTINE if flags & inspect.CO_COROUTINE else _FUNCTION
    wrapper = _maker(source.format(**_spell(function)))(enabled, _begin, scope, function)
    # A copy, since the interpreter specializes code for the one function that it calls.
    own = wrapper.__code__.co_flags | flags & inspect.CO_ITERABLE_COROUTINE
    wrapper.__code__ = wrapper.__code__.replace(co_flags=own)
    if type(function) is types.FunctionType:
        wrapper.__defaults__ = function.__defaults__
        wrapper.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(wrapper, function)


def _flags(function: Function) -> int:
    """Not inspect's word: a function that is only marked as a coroutine runs when it is called."""
    while isinstance(function, functools.partial):
        function = function.func
    flags = getattr(getattr(function, "__code__", None), "co_flags", None)
    return flags if isinstance(flags, int) else 0


def _spell(function: Function) -> dict[str, str]:
    """Source text, which holds nothing but the names of parameters."""
    if type(function) is types.FunctionType:
        code = function.__code__
        plain, star, double_star = inspect.getargs(code)
        names = [*plain, *filter(None, [star, double_star])]
        if all(name.isidentifier() for name in names):
            positional, named = plain[: code.co_argcount], plain[code.co_argcount :]
            rest = [f"*{star}"] if star else []
            more = [f"**{double_star}"] if double_star else []
            arguments = [*positional, *rest, *(f"{name}={name}" for name in named), *more]
            if code.co_posonlyargcount:
                positional.insert(code.co_posonlyargcount, "/")
            parameters = [*positional, *(rest or ["*"] * bool(named)), *named, *more]
            lists = {"parameters": parameters, "arguments": arguments, "names": names}
            return {key: ", ".join(words) for key, words in lists.items()}
    return _spell(lambda *args, **keywords: None)


@functools.lru_cache(maxsize=1024)
def _maker(source: str) -> Callable[..., types.FunctionType]:
    head = "def make(_ebprof_enabled, _ebprof_begin, _ebprof_scope, _ebprof_function):"
    made: dict[str, Any] = {"__name__": __name__}
    exec(compile(f"{head}{source}    return in_scope", "<ebprof.scope>", "exec"), made)
    maker: Callable[..., types.FunctionType] = made["make"]
    return maker


def _begin(inner: Any) -> Any:
    """The event loop must close only the wrapper, or it would close the inner one twice at once."""
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(None, lambda generator: None)
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
