"""A host whose NVML is stand_ins/nvml. ebprof sees none of the real host's GPUs or their users."""

import os
import shutil

import builds
import made_up_pci
import pytest
import toolkits
from harness import build, wait_until

NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, GPU_IS_LOST = 3, 4, 9, 15
RESET_REQUIRED, VERSION_MISMATCH, UNKNOWN = 16, 18, 999
HANG, CRASH = -1, -2
DOUBLE_BIT, XID = 0x2, 0x8
ABOVE_ANY_PID = (1 << 22) + 1
SONAME = "libnvidia-ml.so.1"

# The first call of each group of readings.
ACTIVITY = "nvmlDeviceGetUtilizationRates"
COUNTS = "nvmlDeviceGetPcieReplayCounter"
STATE = "nvmlDeviceGetMemoryInfo_v2"
TRAFFIC = "nvmlDeviceGetPcieThroughput"
USERS = "nvmlDeviceGetComputeRunningProcesses_v2"
EVENTS = "nvmlEventSetWait_v2"


class Host:
    def __init__(self, folder):
        self.folder, self.state = folder, {}
        self.pci = made_up_pci.Machine(folder / "pci")
        for name in ("lib", "module", "class"):
            (folder / name).mkdir(mode=0o755)
        for name in ("events", "calls", "violations", "loaded"):
            (folder / name).touch()
        self.library = folder / "lib" / SONAME
        self.install()
        self.set()

    def install(self, version=toolkits.MAIN):
        """A copy, since ebprof trusts no folder of the checkout's owner."""
        shutil.copy(builds.stand_in("nvml", SONAME, version=version), self.library)
        self.library.chmod(0o755)

    def load_driver(self):
        """--gpu-processes then looks at every process, so give it a pid namespace."""
        (self.folder / "module/nvidia").mkdir()

    def set(self, gpu=None, **values):
        prefix = "" if gpu is None else f"{gpu}."
        self.state |= {prefix + key: value for key, value in values.items()}
        new = self.folder / "new"
        new.write_text("".join(f"{key} {value}\n" for key, value in self.state.items()))
        new.rename(self.folder / "state")

    def list_users(self, *targets, gpu=0, kind="compute", memory=1 << 30):
        self.set(gpu, **{kind: " ".join(f"{target.pid}:{memory}" for target in targets)})

    def calls(self, function, gpu=0):
        return (self.folder / "calls").read_text().splitlines().count(f"{function} {gpu}")

    def wait_for(self, *functions, gpu=0, more=2):
        """Two more calls of each: what the first of them read has been sent by then."""
        wanted = {function: self.calls(function, gpu) + more for function in functions}
        wait_until(lambda: all(self.calls(f, gpu) >= count for f, count in wanted.items()))

    def wait_for_first(self, function, gpu=0, count=1):
        wait_until(lambda: self.calls(function, gpu) >= count)

    def settle(self):
        """Until each GPU's counts have been read once. Traffic is the last to be read."""
        self.wait_for_first(TRAFFIC)

    def send_event(self, gpu, kind, data=0, instance=0xFFFFFFFF):
        with (self.folder / "events").open("a") as events:
            events.write(f"{gpu} {kind} {data} {instance}\n")
        self.wait_for(EVENTS, gpu=-1)

    def loaders(self):
        """The pid and the LD_LIBRARY_PATH of each process that loaded the library."""
        lines = (self.folder / "loaded").read_text().splitlines()
        return [(int(line.split(" ")[0]), line.split(" ")[1]) for line in lines]

    def enter(self):
        self.pci.enter()
        made_up_pci.bind(bytes(self.folder / "module"), b"/sys/module")
        made_up_pci.bind(bytes(self.folder / "class"), b"/sys/class")

    def options(self, path=None):
        """For subprocess."""
        variables = {"SIM_NVML": self.folder, "LD_LIBRARY_PATH": path or self.library.parent}
        return {"env": os.environ | variables, "preexec_fn": self.enter}


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path / "host")
    yield made
    assert (made.folder / "violations").read_text() == ""


@pytest.fixture
def job(start):
    return start(build("scoped.c"))
