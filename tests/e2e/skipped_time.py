"""The transport's real timeouts, without the wait."""

import ctypes
import mmap

from harness import build, wait_until


class SkippedTime:
    """The clock of each command that is run under `prefix`."""

    def __init__(self, folder):
        path = folder / "skipped"
        path.write_bytes(bytes(4))
        with path.open("r+b") as file:
            self.seconds = ctypes.c_uint32.from_buffer(mmap.mmap(file.fileno(), 4))
        shim = build("skipped_time.c", "-shared", "-fPIC", name="skipped_time.so")
        self.prefix = ["env", f"LD_PRELOAD={shim}", f"SKIPPED_TIME={path}"]

    def skip(self, seconds):
        self.seconds.value += seconds

    def skip_until(self, condition):
        wait_until(lambda: condition() or self.skip(1))
