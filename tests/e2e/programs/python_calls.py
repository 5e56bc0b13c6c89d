"""Makes Python calls of every kind. Each line of input is an expression, answered in JSON."""

import asyncio
import cProfile
import ctypes
import gc
import json
import os
import profile
import pstats
import sys
import threading
import time
from operator import methodcaller


class Shape:
    def __init__(self, sides):
        self.sides = sides

    def area(self):
        return len(self.sides)


class Queue(list):
    pass


def leaf(number):
    return abs(number)


def fibonacci(number):
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def ping(depth):
    return depth and pong(depth - 1)


def pong(depth):
    return depth and ping(depth - 1)


def fail(depth):
    return fail(depth - 1) if depth else divmod(1, 0)


def count_up(limit):
    try:
        yield from map(leaf, range(limit))
    except KeyError:
        yield 0


async def take_turns():
    for _ in range(3):
        await asyncio.sleep(0)


def work():
    for number in range(20):
        Shape([leaf(number)]).area()
        Queue().append(dict.fromkeys("ab"))
    fibonacci(10)
    ping(700)
    try:
        fail(3)
    except ZeroDivisionError:
        pass
    sorted(count_up(5), key=leaf)
    for end in (methodcaller("throw", KeyError), lambda it: it.close()):
        unfinished = count_up(5)
        next(unfinished)
        end(unfinished)
    del unfinished
    turns = take_turns()
    for _ in turns.__await__():
        max(*[1, 2])
    # Each of these is freed before the next is made, at the same address.
    for number in range(30):
        exec(compile(f"def made_{number}(): pass\nmade_{number}()", f"<made {number}>", "exec"), {})


def save_cprofile(path):
    profiler = cProfile.Profile()
    profiler.runcall(work)
    profiler.dump_stats(path)


def leaves(count):
    for number in range(count):
        leaf(number)


def in_new_thread(count):
    thread = threading.Thread(target=leaves, args=(count,))
    thread.start()
    thread.join()
    return thread.native_id


def in_child(count, end):
    if not (child := os.fork()):
        leaves(count)
        end(0)
    os.waitpid(child, 0)
    return child


def fork_often(count):
    """Returns the exit codes. Each child starts a thread, for which it needs Python's locks."""
    children = []
    for _ in range(count):
        if not (child := os.fork()):
            in_new_thread(1)
            os._exit(7)
        children.append(child)
        time.sleep(0.013)
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]


def in_subinterpreter():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    other = module.create()
    failure = module.run_string(other, "import time\ndef apart(): time.sleep(0.25)\napart()")
    module.destroy(other)
    leaves(2)
    return failure


def raise_past_calls(error):
    try:
        try:
            raise error
        finally:
            sorted(count_up(3), key=leaf)
    except KeyError as caught:
        return caught is error and caught.__context__ is None


def churn(stop, wrong):
    """Until `stop`, checks exceptions in flight and counts of references."""
    witness = object()
    references = sys.getrefcount(witness), sys.getrefcount(leaf.__code__)
    while not stop.is_set():
        if not raise_past_calls(KeyError(witness)):
            wrong.append("an exception changed")
        try:
            fail(2)
            wrong.append("an exception vanished")
        except ZeroDivisionError:
            time.sleep(0.001)
    gc.collect()
    if references != (sys.getrefcount(witness), sys.getrefcount(leaf.__code__)):
        wrong.append("references changed")


def begin_churn():
    stop, wrong = threading.Event(), []
    thread = threading.Thread(target=churn, args=(stop, wrong))
    thread.start()
    blocked["churn"] = stop, thread, wrong


def end_churn():
    stop, thread, wrong = blocked.pop("churn")
    alive = thread.is_alive()
    stop.set()
    thread.join()
    return [alive, wrong]


def wait_for(event, count):
    event.wait()
    leaves(count)


def block(count):
    event = threading.Event()
    thread = threading.Thread(target=wait_for, args=(event, count), daemon=True)
    thread.start()
    blocked[thread.native_id] = event, thread
    while sys._current_frames()[thread.ident].f_code.co_name != "wait":
        time.sleep(0.001)
    return thread.native_id


def unblock(tid):
    event, thread = blocked[tid]
    event.set()
    thread.join()


def listen(frame, event, argument):
    if frame.f_globals is globals():
        heard.append([event, frame.f_code.co_name])
    return listen


def hear_leaves():
    heard.clear()
    leaves(2)
    return heard[:]


def under_hook(setter, getter):
    heard.clear()
    setter(listen)
    leaves(2)
    truthful = getter() is listen
    setter(None)
    return [truthful, getter(), heard[:]]


def under_threading_hook():
    heard.clear()
    threading.setprofile(listen)
    in_new_thread(2)
    threading.setprofile(None)
    return [event for event in heard if event[1].startswith("lea")]


def under_profiler(module):
    profiler = module.Profile()
    profiler.runcall(leaves, 2)
    return sorted([key[2][:9], row[1]] for key, row in pstats.Stats(profiler).stats.items())


def under_failing_hook():
    try:
        sys.setprofile(lambda *_: 1 / 0)
        fibonacci(0)
    except ZeroDivisionError:
        leaves(2)
        return sys.getprofile() is None


def under_each_tool():
    if not (monitoring := getattr(sys, "monitoring", None)):
        return leaves(2 * 6)
    heard.clear()
    for tool in range(6):
        monitoring.use_tool_id(tool, "own")
        monitoring.register_callback(
            tool, monitoring.events.PY_START, lambda code, _: heard.append(code.co_name)
        )
        monitoring.set_events(tool, monitoring.events.PY_START)
        leaves(2)
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)
    return heard[:]


def under_own_hooks():
    """Calls `leaf` 24 times."""
    return [
        under_profiler(profile),
        under_hook(sys.setprofile, sys.getprofile),
        under_hook(sys.settrace, sys.gettrace),
        under_threading_hook(),
        under_profiler(cProfile),
        under_failing_hook(),
        under_each_tool(),
    ]


def is_hooked():
    if monitoring := getattr(sys, "monitoring", None):
        return any(monitoring.get_tool(tool) or monitoring.get_events(tool) for tool in range(6))
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    profile_function = ctypes.pythonapi.PyThreadState_Get() + {10: 56, 11: 64}[sys.version_info[1]]
    return bool(ctypes.c_void_p.from_address(profile_function).value)


def hold_gil():
    """Until the next byte of input."""
    libc = ctypes.PyDLL(None)
    libc.write(1, b"holding\n", 8)
    libc.read(0, ctypes.create_string_buffer(1), 1)


def spin(cpu_seconds):
    end = time.thread_time() + cpu_seconds
    while time.thread_time() < end:
        fibonacci(20)


heard, blocked = [], {}
print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
