"""Copies of one program, each with its own name, build id and root, and their debug files."""

import fcntl
import functools
import hashlib
import os
import re
import signal
import subprocess

from harness import Recording, Target, build
from profiles import read_folded

NOBODY = 65534
PROJECT = 4242  # a group that the targets have as a supplementary one
BUILT_ID = bytes(range(0xC0, 0xD4))
FUNCTION = "hidden_work"


def objcopy(*arguments):
    subprocess.run(["objcopy", *arguments], check=True)


@functools.cache
def program():
    return build("symbols_target.c", "-static", f"-Wl,--eh-frame-hdr,--build-id=0x{BUILT_ID.hex()}")


@functools.cache
def function_start():
    symbols = subprocess.check_output(["nm", program()], text=True)
    return int(re.search(rf"(\w+) t {FUNCTION}\n", symbols)[1], 16)


class Case:
    """The program is /bin/NAME under `root`, stripped. It runs there as nobody."""

    def __init__(self, folder, name):
        self.name = name
        self.root = folder / name
        self.path = self.root / "bin" / name
        self.beside = self.path.with_suffix(".debug")
        self.debug_dir = folder / "debug"
        self.outside = folder / f"{name}.outside"
        self.id = hashlib.sha1(name.encode()).hexdigest()
        self.by_id = f".build-id/{self.id[:2]}/{self.id[2:]}.debug"
        self.whole = program().read_bytes().replace(BUILT_ID, bytes.fromhex(self.id))
        self.lease = self.target = None
        self.debug_dir.mkdir(exist_ok=True)
        self.put(self.path, self.whole).chmod(0o755)
        (self.root / "tmp").mkdir()
        objcopy("--only-keep-debug", self.path, self.outside)
        objcopy("--strip-all", self.path)
        self.debug = self.outside.read_bytes()
        self.other_debug = self.debug.replace(bytes.fromhex(self.id), BUILT_ID)

    def put(self, path, content=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content or self.debug)
        return path

    def link(self, *options):
        objcopy(f"--add-gnu-debuglink={self.put(self.beside)}", *options, self.path)
        self.beside.unlink()
        return self.beside

    def watch(self, path):
        """Takes a lease on the file, which any open breaks."""
        self.lease = os.open(path, os.O_RDONLY)
        fcntl.fcntl(self.lease, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(self.lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)

    def was_opened(self):
        return fcntl.fcntl(self.lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK

    def start(self, *wrapper):
        user = [f"--userspec={NOBODY}:{NOBODY}", f"--groups={PROJECT}"]
        self.target = Target(*wrapper, "chroot", *user, self.root, f"/bin/{self.name}")
        self.pid = self.target.pid
        if wrapper:
            with open(f"/proc/{self.pid}/task/{self.pid}/children") as children:
                self.pid = int(children.read())
        return self

    def close(self):
        if self.target:
            self.target.kill()
        if self.lease:
            os.close(self.lease)


def sample(folder, cases, command, *options, **popen):
    """One recording of all the cases. Each gets the `leaves` of its stacks."""
    pids = ",".join(str(case.pid) for case in cases)
    options = [*options, "--sources", "samples", "--sample-rate", 999, "--format", "folded"]
    recording = Recording(folder / "out", "--pid", pids, *options, **popen)
    try:
        for case in cases:
            assert case.target.ask(command) == "done"
        recording.stop()
    finally:
        recording.kill()
    stacks = read_folded(recording.folder / "stacks.folded")
    for case in cases:
        case.leaves = {stack[-1] for stack in stacks if stack[0] == case.name}
        assert case.leaves, f"{case.name} has no samples"
    return recording
