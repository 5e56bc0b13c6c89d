"""Hosts of our own on one bridge, each with a name, a boot id and a wall clock of its own.

They share this machine's CLOCK_BOOTTIME, which no merge can know, since their boot ids differ. So a
test has the truth: a right merge moves no capture against another on that clock.
"""

import contextlib
import json
import subprocess
import uuid

from harness import build, run
from network import Host

# Its arguments: the name, the file with the boot id, and the command.
BECOME_NODE = (
    'echo "$1" >/proc/sys/kernel/hostname && '
    'mount --bind "$2" /proc/sys/kernel/random/boot_id && shift 2 && exec "$@"'
)


class Node(Host):
    def __init__(self, number, clock_shift_ns, folder):
        super().__init__(number + 1)
        self.hostname = f"node{number}"
        self.clock_shift_ns = clock_shift_ns
        self.boot_id = folder / f"{self.name}.boot_id"
        self.boot_id.write_text(f"{uuid.uuid4()}\n")

    def disguise(self, *words):
        """A command line that has this node's name and clocks, but not its network."""
        shim = build("wall_clock_shift.c", "-shared", "-fPIC", name="wall_clock_shift.so")
        return [
            *("unshare", "--uts", "--mount", "sh", "-c", BECOME_NODE, "sh"),
            *(self.hostname, str(self.boot_id)),
            *("env", f"LD_PRELOAD={shim}", f"WALL_CLOCK_SHIFT_NS={self.clock_shift_ns}"),
            *map(str, words),
        ]

    def command(self, *words):
        return super().command(*self.disguise(*words))


@contextlib.contextmanager
def cluster(folder, *clock_shifts_s):
    """A Node for each shift, in seconds. The bridge is in a namespace of its own."""
    nodes = [Node(n, round(shift * 1e9), folder) for n, shift in enumerate(clock_shifts_s)]
    switch = Host(254)
    try:
        for host in switch, *nodes:
            subprocess.run(["ip", "netns", "add", host.name], check=True)
        script = "link add name br0 type bridge\nlink set br0 up\n"
        for number, node in enumerate(nodes):
            script += (
                f"link add port{number} type veth peer name wire netns {node.name}\n"
                f"link set port{number} master br0 up\n"
            )
        switch.run("ip", "-batch", "-", input=script)
        for node in nodes:
            script = f"address add {node.address}/24 dev wire\nlink set lo up\nlink set wire up\n"
            node.run("ip", "-batch", "-", input=script)
        yield nodes
    finally:
        for host in switch, *nodes:
            subprocess.run(["ip", "netns", "delete", host.name])


def boot_start(capture):
    """When a capture began, on the clock that the nodes share."""
    trace = run("export", capture, "--format", "chrome", "-o", "-").stdout
    return json.loads(trace)["metadata"]["base_boot_ns"]


def assert_aligned(merged, within_ns):
    """Of the report of a merge whose inputs are still there."""
    parts = merged["merged"]
    shifts = [part["start_ns"] - boot_start(part["name"]) for part in parts]
    errors = [shift - shifts[0] for shift in shifts]
    print("errors:", errors, "stated:", [part["uncertainty_ns"] for part in parts])
    assert max(errors) - min(errors) <= within_ns
    assert all(abs(e) <= part["uncertainty_ns"] for e, part in zip(errors, parts, strict=True))
