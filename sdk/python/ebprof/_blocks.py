"""Tells whether a `with` block can be suspended, so that other code runs on its thread meanwhile.

Such a block is no part of the thread's stack of spans, and goes on the process's async track.
That has to be known as it begins, so it is read from the bytecode.
"""

import dis
import functools
import inspect
import sys
from types import CodeType, FrameType

# These enter a scope for their caller.
HELPER_NAMES = frozenset({"__enter__", "enter_context"})
_CAN_SUSPEND = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def may_interleave(frame: FrameType) -> bool:
    while frame.f_back and _acts_for(frame, frame.f_back):
        frame = frame.f_back
    code = frame.f_code
    return bool(code.co_flags & _CAN_SUSPEND) and not _runs_through(code, frame.f_lasti)


def _acts_for(frame: FrameType, caller: FrameType) -> bool:
    """Whether it is a helper, or the generator of a @contextmanager."""
    return frame.f_code.co_name in HELPER_NAMES or (
        bool(frame.f_code.co_flags & inspect.CO_GENERATOR) and caller.f_code.co_name == "__enter__"
    )


@functools.lru_cache(maxsize=4096)
def _runs_through(code: CodeType, offset: int) -> bool:
    """Whether a `with` is being entered at the offset, and its block has no await or yield."""
    instructions = list(dis.get_instructions(code))
    yields = [each.offset for each in instructions if each.opname in ("YIELD_VALUE", "YIELD_FROM")]
    if sys.version_info < (3, 11):
        return any(
            not any(offset < at < each.argval for at in yields)
            for each in instructions
            if each.offset == offset and each.opname == "SETUP_WITH"
        )

    # A block is what its exception handler covers, directly or through those of inner blocks.
    table = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]

    def handlers(at: int) -> list[int]:
        chain: list[int] = []
        while found := [e.target for e in table if e.start <= at < e.end and e.target not in chain]:
            chain.append(at := found[0])
        return chain

    own = handlers(next(each.offset for each in instructions if each.offset > offset))[:1]
    handler = [each.opname for each in instructions if own and each.offset >= own[0]][:2]
    return "WITH_EXCEPT_START" in handler and not any(
        own[0] in handlers(at) for at in [offset, *yields]
    )
