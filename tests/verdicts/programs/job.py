"""job.py KIND [FOLDER]: repeats one kind of iteration for ever. It marks no steps."""

import concurrent.futures
import multiprocessing
import os
import queue
import sys
import threading
import time

lock = threading.Lock()


def work(units=20_000):
    return sum(i * i for i in range(units))


def spawn(count, turn):
    def repeat():
        while True:
            turn()

    for _ in range(count):
        threading.Thread(target=repeat, daemon=True).start()
    return turn


def idle_pool():
    pool = concurrent.futures.ThreadPoolExecutor(16)
    list(pool.map(time.sleep, [0.01] * 16))
    spawn(2, lambda: time.sleep(0.05))
    return lambda: pool and work()


def delegating(executor):
    pool = executor(1)
    pool.submit(work).result()
    return lambda: pool.submit(work, 100_000).result()


def hold():
    with lock:
        time.sleep(0.01)
    time.sleep(0.001)
    work(2000)


def save():
    work(200)
    with open("data", "wb") as file:
        file.write(bytes(65536))
        file.flush()
        os.fsync(file.fileno())


def read():
    work(2000)
    with open("data", "rb") as file:
        file.read(65536)


def touch_new_memory():
    for _ in range(64):
        yield bytearray(b"x") * (1 << 20)


def starved():
    items = queue.Queue(4)
    spawn(1, lambda: items.put(time.sleep(0.02)))
    return lambda: (items.get(), work(80_000))


def rest():
    work(2000)
    time.sleep(0.02)


KINDS = {
    "compute": lambda: work,
    "idle-pool": idle_pool,
    "helper": lambda: delegating(concurrent.futures.ThreadPoolExecutor),
    "helper-process": lambda: delegating(concurrent.futures.ProcessPoolExecutor),
    "rest": lambda: rest,
    "holders": lambda: spawn(3, hold),
    "two-threads": lambda: spawn(1, work),
    "five-threads": lambda: spawn(4, work),
    "starved": starved,
    "save": lambda: save,
    "read": lambda: read,
    "new-memory": lambda: lambda: list(touch_new_memory()),
}

if __name__ == "__main__":
    os.chdir(sys.argv[2] if len(sys.argv) > 2 else "/")
    turn = KINDS[sys.argv[1]]()
    print("ready", *(child.pid for child in multiprocessing.active_children()), sep="\n")
    print(flush=True)
    while True:
        turn()
