"""Does what each line of its input says. Its argument is the library from python_callback.c."""

import ctypes
import os
import sys
import threading
import time

without_gil = ctypes.CDLL(sys.argv[1])
with_gil = ctypes.PyDLL(sys.argv[1])
never = threading.Lock()
never.acquire()


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def for_cpu_time(seconds, function):
    end = time.thread_time() + float(seconds)
    while time.thread_time() < end:
        function()


class Größe:
    def 計算(self, last):
        return list(generator(last))


def generator(last):
    try:
        yield coroutine(last).send(None)
    except StopIteration:
        pass


async def coroutine(last):
    await awaited(last)


async def awaited(last):
    last()


def start_odd(last):
    """A thread with every kind of frame and of string, which ends up in `last`."""
    scope = {}
    exec(compile("\n\ndef odd(call, last):\n    call(last)", "/🐍/odd.py", "exec"), scope)
    return in_thread(scope["odd"], Größe().計算, last)


def park():
    thread = start_odd(never.acquire)
    while sys._current_frames()[thread.ident].f_code.co_name != "awaited":
        time.sleep(0.001)
    return thread.native_id


def spin_until_told():
    spinning = ctypes.c_int.in_dll(without_gil, "spinning")
    thread = start_odd(without_gil.c_spins_until_told)
    while not spinning.value:
        time.sleep(0.001)
    print(thread.native_id, flush=True)
    sys.stdin.readline()
    spinning.value = 0
    thread.join()


def count(steps):
    return sum(range(steps))


def heavy():
    count(9000)


def light():
    count(3000)


def mixture():
    heavy()
    light()


def busy(ending):
    began = time.thread_time()
    while not ending.is_set() or time.thread_time() - began < 0.4:
        mixture()


def busy_until_told():
    ending = threading.Event()
    thread = in_thread(busy, ending)
    print(thread.native_id, flush=True)
    sys.stdin.readline()
    ending.set()
    thread.join()


def inner():
    without_gil.c_spins(1000)


def middle():
    inner()


def outer():
    without_gil.c_calls_back(ctypes.CFUNCTYPE(None)(middle))


def callback(seconds):
    in_thread(for_cpu_time, seconds, outer).join()


class Tiny:
    def __init__(self):
        pass


def tiny_calls():
    for _ in map(lambda x: Tiny(), range(1000)):
        pass


def calls(seconds):
    for_cpu_time(seconds, tiny_calls)


def recurse(depth, seconds):
    return recurse(depth - 1, seconds) if depth else for_cpu_time(seconds, inner)


def deep(seconds):
    recurse(400, seconds)


def even():
    without_gil.c_spins(2000)


def uneven():
    without_gil.c_spins(2000)


def churn(number):
    """Each function is freed before the next is made. Returns how many addresses they had."""
    addresses = set()
    for n in range(100, 100 + int(number)):
        scope = {"call": uneven if n % 2 else even}
        exec(compile(f"def made_{n}():" + "\n" * n + "    call()", f"made_{n}.py", "exec"), scope)
        addresses.add(id(scope[f"made_{n}"].__code__))
        scope[f"made_{n}"]()
        scope.clear()
    return len(addresses)


def long_function(seconds):
    scope = {"inner": inner}
    exec(
        compile("def long(x):\n" + "    x += 1\n" * 3000 + "    inner()", "long.py", "exec"), scope
    )
    for_cpu_time(seconds, lambda: scope["long"](0))


def fork(seconds):
    child = os.fork()
    if not child:
        for_cpu_time(seconds, outer)
        os._exit(0)
    os.waitpid(child, 0)


def replace(*command):
    os.execv(command[0], command)


def compete(seconds):
    """Two threads that never stop computing. Returns them."""
    threads = [in_thread(for_cpu_time, seconds, mixture) for _ in range(2)]
    for thread in threads:
        thread.join()
    return " ".join(str(thread.native_id) for thread in threads)


def hold(rounds):
    """Keeps the GIL from a thread that wants it. Returns that thread, and its delay in ns."""
    reading, writing = os.pipe()
    woke = []
    done = threading.Semaphore(0)

    def wanting():
        for _ in range(int(rounds)):
            done.release()
            os.read(reading, 1)
            woke.append(time.monotonic_ns())
        done.release()

    thread = in_thread(wanting)
    delay = 0
    done.acquire()
    for _ in range(int(rounds)):
        wait_for_read(thread)
        began = time.monotonic_ns()
        with_gil.c_wakes_and_sleeps(writing, 200_000)
        done.acquire()
        delay += woke[-1] - began
    thread.join()
    return f"{thread.native_id} {delay}"


def wait_for_read(thread):
    while True:
        with open(f"/proc/self/task/{thread.native_id}/syscall") as call:
            if call.read().startswith("0 "):
                return
        time.sleep(0.001)


def lock_wait(seconds):
    never.acquire(timeout=float(seconds))


def hang():
    reading, writing = os.pipe()
    thread = in_thread(os.read, reading, 1)
    wait_for_read(thread)
    print(thread.native_id, flush=True)
    with_gil.c_wakes_and_sleeps(writing, 2_000_000_000)


print("ready", flush=True)
for line in sys.stdin:
    command, *words = line.split()
    print(globals()[command](*words), flush=True)
