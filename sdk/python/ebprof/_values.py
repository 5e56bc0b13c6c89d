"""Describes an argument that is not plainly a number or text.

It calls no __str__ that it does not know: a tensor's waits for its device, and that of any other
object may print a tensor, take long, or change what the program does.
"""

import enum
import itertools
from typing import Any

Plain = bool | int | float | str

_MOST_ITEMS = 16
_DEEPEST = 3
_MOST_BITS = 1300  # the digits of more would not be kept
_LONGEST = 1001
_PRINTABLE = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"}
_FRAMEWORKS = {"cupy", "jax", "jaxlib", "ml_dtypes", "numpy", "tensorflow", "torch"}
_PRINTABLE_OF_FRAMEWORKS = {"DType", "Device", "TensorShape", "device", "dtype"}


def describe(value: object, depth: int = 0) -> Plain:
    try:
        plain = _describe(value, depth)
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        plain = None
    return f"<{type(value).__name__}>" if plain is None else plain


def is_from_signal_handler(error: BaseException) -> bool:
    """Such an exception, as for a time limit, is the program's own, and must reach it.

    A handler is told by the frame that it interrupted, which it was given as an argument.
    """
    trace = error.__traceback__
    while trace and trace.tb_next:
        interrupted, trace = trace.tb_frame, trace.tb_next
        for value in trace.tb_frame.f_locals.values():
            if any(each is interrupted for each in (value if type(value) is tuple else [value])):
                return True
    return False


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _describe(value: Any, depth: int) -> Plain | None:
    # Not isinstance, which would ask a lazy proxy for its __class__.
    kind = type(value)
    if kind is bool:
        return bool(value)
    if issubclass(kind, int):
        number = int.__index__(value)
        if -(2**63) <= number < 2**64:
            return number
        bits = number.bit_length()
        return str(number) if bits <= _MOST_BITS else f"<int of {bits} bits>"
    if issubclass(kind, float):
        return float.__float__(value)
    if issubclass(kind, str):
        return str.__getitem__(value, slice(_LONGEST))
    if issubclass(kind, enum.Enum):
        return f"{kind.__name__}.{value.name}"
    if kind is bytes:
        return repr(value[:_LONGEST])
    if value is None or kind in (complex, range) or _package(kind) in _PRINTABLE:
        return str(value)
    if depth >= _DEEPEST:
        return None
    if issubclass(kind, tuple | list):
        return _describe_items(value, depth)
    return _describe_frameworks(value, depth)


def _describe_items(value: Any, depth: int) -> str:
    base: Any = tuple if issubclass(type(value), tuple) else list
    items = itertools.islice(base.__iter__(value), _MOST_ITEMS)
    words = [str(describe(item, depth + 1)) for item in items]
    return f"[{', '.join(words + ['...'] * (base.__len__(value) > _MOST_ITEMS))}]"


def _describe_frameworks(value: Any, depth: int) -> Plain | None:
    bases = {base.__name__ for base in type(value).__mro__ if _package(base) in _FRAMEWORKS}
    if "generic" in bases:  # a NumPy scalar, which is never on a device
        return describe(float(value) if "floating" in bases else value.item(), depth + 1)
    if bases & _PRINTABLE_OF_FRAMEWORKS:
        return str(value)
    if bases & {"Array", "ArrayImpl", "Tensor", "Tracer", "ndarray"}:
        return f"<{type(value).__name__} {describe(value.shape, depth + 1)} {value.dtype}>"
    return None
