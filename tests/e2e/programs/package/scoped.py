"""Uses the package in every way that could go wrong. Each line of input names a function."""

import asyncio
import contextlib
import copy
import enum
import functools
import gc
import inspect
import os
import pathlib
import pickle
import signal
import sys
import threading
import time
import types
import weakref

import ebprof
from ebprof import instant, scope

EARLY = scope("made early", size=1)
STRADDLING = scope("straddling")


@scope("decorated early")
def add(a: int, b: int = 2, *, c=3) -> int:
    """Adds."""
    return a + b + c


@scope("recursion")
def countdown(n):
    return n and countdown(n - 1)


class Model:
    @scope("method")
    def method(self, x):
        return self, x

    @scope("class method")
    @classmethod
    def of_class(cls):
        return cls

    @staticmethod
    @scope("static method")
    def static(x):
        return x


class Hostile:
    calls = 0

    def __str__(self):
        Hostile.calls += 1
        raise ValueError

    __repr__ = __float__ = __index__ = __str__
    __class__ = property(__str__)


class Colour(enum.Enum):
    RED = "r"


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind}")


def plain():
    with ebprof.step("train", 7, epoch=1), EARLY:
        assert add(1, c=4) == 7
        instant("moment", files=3)
    with ebprof.step(n=8, name="train"), scope(name="by keyword", x=1), scope("n", name="arg"):
        ebprof.counter("depth", 2.5)
        ebprof.counter(name="depth", value=4)
    with raises(KeyError), scope("raising"):
        scope("raising function")({}.__getitem__)(1)
    countdown(2)
    with EARLY, EARLY:
        pass
    model = Model()
    assert (model.method(1), Model.method(model, 1)) == ((model, 1), (model, 1))
    assert (model.of_class(), model.static(5)) == (Model, 5)


def mistakes():
    for call in (
        lambda: scope(1),
        lambda: scope(),
        lambda: scope("a", "b"),
        lambda: scope("a")(Model),
        lambda: scope("a")(),
        lambda: ebprof.step("a"),
        lambda: ebprof.step("a", Hostile()),
        lambda: ebprof.counter("a", Hostile()),
        lambda: ebprof.counter("a", 1, b=2),
        lambda: ebprof.metadata(1, 2),
        lambda: ebprof.Scope(),
        lambda: batches("extra"),
        lambda: stream(),
        lambda: request(),
        lambda: ebprof.Scope.__enter__(1),
    ):
        with raises(TypeError):
            call()


def introspection():
    assert (add.__name__, add.__doc__, add.__defaults__) == ("add", "Adds.", (2,))
    assert str(inspect.signature(add)) == "(a: int, b: int = 2, *, c=3) -> int"
    assert str(inspect.signature(Model().method)) == "(x)"
    assert pickle.loads(pickle.dumps(add)) is copy.deepcopy(add) is weakref.ref(add)() is add
    assert pickle.loads(pickle.dumps(Model().method))(1)[1] == 1
    assert pickle.loads(pickle.dumps(scope("pickled", k=1)))(abs)(-1) == 1
    every = scope("every kind")(lambda a, /, b=2, *c, d, e=5, **f: (a, b, c, d, e, f))
    assert every(1, d=4, a=6) == (1, 2, (), 4, 5, {"a": 6})
    assert every(1, 0, 3, d=4, e=0) == (1, 0, (3,), 4, 0, {})
    assert scope("partial")(functools.partial(add, 1))(c=0) == 3 and inspect.isfunction(add)
    assert inspect.iscoroutinefunction(request) and inspect.isgeneratorfunction(batches)
    assert inspect.isasyncgenfunction(stream)
    assert inspect.isawaitable(scope("awaitable")(types.coroutine(lambda: (yield)))())
    clashing = scope("clashing")(lambda send, passing, *end, **error: (yield send + passing))
    assert [*clashing(1, 2), *scope("partial")(functools.partial(clashing, 3))(4)] == [3, 7]
    marked = getattr(inspect, "markcoroutinefunction", lambda same: same)(lambda: "at once")
    assert scope("marked")(marked)() == "at once"
    assert {name for name in dir(ebprof) if name[0] != "_"} == set(ebprof.__all__)

    model = Model()
    model.cycle = scope("cycle", owner=model).__exit__
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


def values():
    numbers = dict(int=-5, big=2**64 - 1, huge=-(2**70), vast=10**5000, float=0.5, bool=True)
    texts = dict(text='é"', lone="a\udc80", nul="a\0b", long="é" * 10**6, none=None, raw=b"\xff")
    with scope("numbers", **numbers), scope("texts", **texts):
        instant("others", hostile=Hostile(), path=pathlib.Path("/a"), colour=Colour.RED)
        instant("list", items=(1, "a", [Hostile()]))
        instant("name\udc80", **{f"k{i}": i for i in range(40)})
        ebprof.counter("vast", 10**5000)
    assert Hostile.calls == 0


def signals():
    """A handler's exception reaches the program, also from within the describing of a value."""

    class Signalling(enum.Enum):
        ONE = 1
        name = property(lambda _: signal.raise_signal(signal.SIGALRM))

    def time_out(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, time_out)
    with raises(TimeoutError):
        ebprof.metadata("never kept", Signalling.ONE)
    with raises(TimeoutError) if ebprof.enabled() else contextlib.nullcontext():
        instant("never recorded", value=[Signalling.ONE])


def numpy_values():
    import numpy as np

    with ebprof.step("numpy", np.int64(9), f=np.float32(0.5), b=np.bool_(1), u=np.uint8(3)):
        instant("array", a=np.zeros((2, 3), "int8"), wide=np.longdouble(2), type=np.dtype("f2"))
        ebprof.counter("numpy", np.float32(1.5))


def threads():
    shared, barrier = scope("shared"), threading.Barrier(4)

    def work():
        for _ in range(200):
            with shared:
                time.sleep(0)
                instant("inside shared")
        barrier.wait()

    workers = [threading.Thread(target=work) for _ in range(4)]
    for action in threading.Thread.start, threading.Thread.join:
        for worker in workers:
            action(worker)


def fork():
    with scope("across fork"):
        child = os.fork()
    if not child:
        with scope("in child"):
            time.sleep(0.2)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


TASK = scope("task")


@scope("request")
async def request(number, go):
    with TASK:
        instant(f"began {number}")
        with scope("no await"):
            add(1)
        try:
            await go.wait()
        finally:
            instant(f"ending {number}")
    with through_helper("helper, no await"):
        pass
    with through_helper("helper, await"), contextlib.ExitStack() as stack:
        stack.enter_context(scope("stacked"))
        await asyncio.sleep(0)


@contextlib.contextmanager
def through_helper(name):
    with scope(name):
        yield


@scope("stream")
async def stream(log):
    try:
        while True:
            log.append((yield 1))
    finally:
        await asyncio.sleep(0)
        log.append("closed")


def tasks():
    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, failure: log.append(failure))
        events = [asyncio.Event() for _ in range(3)]
        running = [asyncio.create_task(request(*each)) for each in enumerate(events)]
        for number in 0, 2, 1:
            await asyncio.sleep(0)
            events[number].set()
            await running[number]
        assert (await anext(left_open), await left_open.asend("sent")) == (1, 1)

    log = []
    left_open = stream(log)
    asyncio.run(main())
    assert log == ["sent", "closed"], log


@scope("batches")
def batches():
    try:
        got = yield Model()
        yield got
    except KeyError:
        yield "caught"
    return "end"


def generators():
    def inner():
        with scope("before yield"):
            pass
        with scope("across yield"):
            yield

    made = batches()
    assert weakref.ref(next(made))() is None
    instant("consuming")
    assert (made.send(5), made.throw(KeyError())) == (5, "caught")
    try:
        next(made)
    except StopIteration as end:
        assert end.value == "end"
    suspended = inner()
    with scope("consumer"):
        next(suspended)
    suspended.close()
    with through_helper("helper"):
        pass


def straddle():
    with STRADDLING:
        yield


blocks = []


def enter():
    blocks.append(straddle())
    next(blocks[-1])


def leave_oldest():
    blocks.pop(0).close()
    instant("left")


def enabled():
    return ebprof.enabled()


def has_gil():
    return getattr(sys, "_is_gil_enabled", lambda: True)()


assert ebprof.metadata("layers", 12)
print("ready", flush=True)
for line in sys.stdin:
    print(globals()[line.strip()](), flush=True)
