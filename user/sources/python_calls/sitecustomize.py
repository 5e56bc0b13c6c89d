"""Holds a command's Python until ebprof has hooked it. Any release may run this, even 2.7."""

import os
import sys
import time

PATIENCE = 2
STEP = 0.002


def is_recording(archive):
    import fcntl

    with open(archive) as locked_by_ebprof:
        try:
            fcntl.flock(locked_by_ebprof, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def wait_for_agent(archive):
    known = (3, 10) <= sys.version_info[:2] <= (3, 14) and "t" not in sys.abiflags
    if known and sys.implementation.name == "cpython" and is_recording(archive):
        # The agent takes it away.
        sys._ebprof_waiting = True
        for _ in range(int(PATIENCE / STEP)):
            if not hasattr(sys, "_ebprof_waiting"):
                return
            time.sleep(STEP)
        vars(sys).pop("_ebprof_waiting", None)


def make_way(archive):
    sys.path[:] = [entry for entry in sys.path if entry != archive]
    sys.path_importer_cache.pop(archive, None)
    try:
        wait_for_agent(archive)
    except (ImportError, OSError):
        pass
    # Python 2 would clear this module if nothing held it. `site` expects there to be no other.
    this = sys.modules.pop(__name__)  # noqa: F841
    __import__(__name__)


make_way(os.path.dirname(__file__))
