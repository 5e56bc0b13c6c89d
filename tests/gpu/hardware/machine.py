"""What this host has. Run as a program, it asks the driver, which might crash or hang."""

import ctypes
import functools
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

from harness import BUILD, EBPROF, PATIENCE

MANIFEST = "manifest.json"


def ask_driver():
    driver = ctypes.CDLL("libcuda.so.1")
    version, count, names = ctypes.c_int(), ctypes.c_int(), []
    result = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if result:
        sys.exit(f"the driver does not start: CUDA error {result}")
    driver.cuDriverGetVersion(ctypes.byref(version))
    for device in range(count.value):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return {"version": version.value, "gpus": names}


def attempt(*command, **options):
    """Whether it succeeded, and its output, or else the last thing that it said."""
    try:
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    if result.returncode == 0:
        return True, result.stdout.strip()
    said = (result.stdout + result.stderr).strip().splitlines()
    return False, said[-1] if said else f"exit status {result.returncode}"


def lines_of(path, *prefixes):
    try:
        return [line for line in Path(path).read_text().splitlines() if line.startswith(prefixes)]
    except OSError:
        return []


def glibc_version(text):
    return tuple(int(part) for part in text.split()[-1].split(".")[:2])


class Machine:
    def __init__(self):
        self.manifest = json.loads((BUILD / MANIFEST).read_text())
        self.glibc = os.confstr("CS_GNU_LIBC_VERSION")
        self.glibc_is_older = glibc_version(self.glibc) < glibc_version(self.manifest["glibc"])
        environment = {**os.environ, "PYTHONPATH": str(BUILD / "tests/e2e")}
        found, answer = attempt(sys.executable, __file__, env=environment)
        driver = json.loads(answer) if found else {"version": 0, "gpus": []}
        self.cuda_version, self.gpus = driver["version"], driver["gpus"]
        self.is_simulated = any(name.startswith("Simulated") for name in self.gpus)
        self.why_no_gpu = "the driver lists none" if found else answer

    @functools.cached_property
    def why_no_bpf(self):
        works, said = attempt(EBPROF, "--sources", "sched", "--dry-run", "--", "true")
        return None if works else said

    @functools.cached_property
    def why_no_uprobes(self):
        missing = not os.path.exists("/sys/bus/event_source/devices/uprobe")
        return self.why_no_bpf or ("the kernel has no uprobes" if missing else None)

    @functools.cached_property
    def why_no_ptrace(self):
        """ebprof is not its target's parent, which matters to Yama."""
        seize = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, {}, None, None))"
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
            allowed, _ = attempt(sys.executable, "-c", seize.format(target.pid))
        return None if allowed else "ptrace is refused: it takes root, or CAP_SYS_PTRACE"

    @functools.cached_property
    def why_no_runtime(self):
        code = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).cudaFree(None))"
        works, said = attempt(sys.executable, "-c", code, BUILD / "cuda13/libcudart.so.13")
        return None if works else f"the CUDA 13 runtime does not start on this driver: {said}"

    @functools.cached_property
    def why_no_torch(self):
        code = "import torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"
        works, said = attempt(sys.executable, "-c", code)
        return None if works else f"{sys.executable}: {said}"

    def describe(self):
        fields = "name,pci.bus_id,driver_version,mig.mode.current,compute_mode,utilization.gpu"
        facts = {
            "bundle": f"{self.manifest['commit']}, built with {self.manifest['glibc']}",
            "host": f"{platform.platform()}, Python {platform.python_version()}, uid {os.getuid()}",
            "system": lines_of("/etc/os-release", "PRETTY_NAME"),
            "limits": lines_of("/proc/self/status", "CapEff", "Seccomp:", "NoNewPrivs"),
            "CUDA": f"{self.cuda_version}: {self.gpus}",
            "nvidia-smi": attempt("nvidia-smi", f"--query-gpu={fields}", "--format=csv")[1],
            "counters": lines_of("/proc/driver/nvidia/params", "RmProfilingAdminOnly"),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH"),
            "uprobes": self.why_no_uprobes or "yes",
            "ptrace": self.why_no_ptrace or "yes",
        }
        return "\n".join(f"{name}: {value}" for name, value in facts.items())


if __name__ == "__main__":
    print(json.dumps(ask_driver()))
