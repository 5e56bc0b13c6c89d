"""Runs each line of its input, and prints the value or the exception."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import ebprof


def work(name):
    with ebprof.scope(name):
        pass


def profile(logdir, action, **options):
    with ebprof.Profile(logdir, **options) as entered:
        action()
    return entered


def in_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def interrupt_when_waiting():
    def watch():
        while not Path("/proc/self/syscall").read_text().startswith("0 "):  # read
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=watch).start()


def fork_within(logdir):
    """The child leaves the block too, and lives on with all that it inherited."""
    with ebprof.Profile(logdir, sources="scopes") as entered:
        if child := os.fork():
            os.waitpid(child, os.WUNTRACED)
            work("after the child left")
    if not child:
        os.kill(os.getpid(), signal.SIGSTOP)
    return entered.folder


print("ready", flush=True)
while True:
    try:
        if not (line := sys.stdin.readline()):
            break
        result = eval(line)
    except BaseException as error:
        result = f"{type(error).__name__}: {error}"
    print(result, flush=True)
