"""Holds a command's Python until ebprof has hooked it. Any release from 3.8 may run this."""

import os
import sys
import time

PATIENCE = 2
STEP = 0.002
MARK = "_ebprof_waiting"


def is_recording(archive: str) -> bool:
    import fcntl

    with open(archive) as locked_by_ebprof:
        try:
            fcntl.flock(locked_by_ebprof, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def wait_for_agent(archive: str) -> None:
    known = (3, 10) <= sys.version_info[:2] <= (3, 14) and "t" not in sys.abiflags
    if known and sys.implementation.name == "cpython" and is_recording(archive):
        # The agent takes it away.
        vars(sys)[MARK] = True
        for _ in range(int(PATIENCE / STEP)):
            if MARK not in vars(sys):
                return
            time.sleep(STEP)
        vars(sys).pop(MARK, None)


def make_way(archive: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != archive]
    sys.path_importer_cache.pop(archive, None)
    try:
        wait_for_agent(archive)
    except (ImportError, OSError):
        pass
    # If the program has none of its own, `site` expects the error.
    del sys.modules[__name__]
    __import__(__name__)


make_way(os.path.dirname(__file__))
