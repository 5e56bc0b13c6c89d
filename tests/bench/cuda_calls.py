"""What a traced call to the real CUDA runtime costs, and what empty probes on it cost."""

import signal
import subprocess

import builds
import calls_programs
import measure
import toolkits
from harness import PATIENCE, Target, read_line

FUNCTION = "cudaLaunchKernel"


class Launcher(Target):
    def __init__(self):
        code = builds.program("calls_one_launch.c", "-c", name="launch.o")
        super().__init__(calls_programs.link(code, *calls_programs.shared()))

    def time(self, loop, count):
        """Nanoseconds a call, of CPU time, so that waiting for a core does not count."""
        return int(self.ask(f"time {count}")) / count


def time_traced(launcher, count):
    return measure.time_recorded(launcher, None, FUNCTION, count, "--sources", "cuda")


def time_with_empty_probes(launcher, count):
    place = f"{toolkits.lib() / 'libcudart.so.13'}:{FUNCTION}"
    # It prints only once every probe is attached.
    script = f'uprobe:{place} {{ }} uretprobe:{place} {{ }} interval:s:1 {{ printf("on\\n"); }}'
    command = ["bpftrace", "-q", "-B", "line", "-p", str(launcher.pid), "-e", script]
    peer = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    try:
        assert read_line(peer.stdout) == "on\n", peer.stderr.read()
        return launcher.time(None, count)
    finally:
        peer.send_signal(signal.SIGINT)
        peer.wait(PATIENCE)
