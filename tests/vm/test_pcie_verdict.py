"""Real AER errors above the guest's drive, under jobs that do and do not wait for it."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from hardware import DRIVE, DRIVE_ADDRESS
from harness import wait_until

pytestmark = pytest.mark.guest

BAD_TLP = 1 << 6
READ_FOR_EVER = f"""
import mmap, os
drive, buffer = os.open("{DRIVE}", os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 1 << 20)
print("ready", flush=True)
while True:
    os.preadv(drive, [buffer], 0)
"""


@pytest.fixture
def inject():
    """The drive has no AER, so the error is its root port's."""
    port = Path("/sys/bus/pci/devices", DRIVE_ADDRESS).resolve().parent
    bus, slot, function = (int(part, 16) for part in port.name.replace(".", ":").split(":")[1:])

    def counted():
        return int((port / "aer_dev_correctable").read_text().split()[-1])

    def inject_one():
        before = counted()
        os.write(injector, struct.pack("BBB7I", bus, slot, function, 0, BAD_TLP, 0, 0, 0, 0, 0))
        wait_until(lambda: counted() > before)

    subprocess.run(["modprobe", "aer_inject"], check=True)
    injector = os.open("/dev/aer_inject", os.O_WRONLY)
    yield inject_one
    os.close(injector)
    subprocess.run(["modprobe", "-r", "aer_inject"], check=True)


@pytest.fixture
def judge(start, record, inject):
    """Gives the evidence for each of a command's findings, the primary first."""

    def record_with_an_error(*command):
        job = start(*command)
        options = "--sources", "sched,io,pcie", "--format", "none", "-d", 2
        recording = record("--pid", job.pid, *options)
        inject()
        report = recording.wait().report
        [drive] = [row for row in report["pcie"]["devices"] if row["address"] == DRIVE_ADDRESS]
        assert drive["upstream_errors"] == 1
        verdict = report["verdict"]
        others = {other["name"]: other["evidence"] for other in verdict["others"]}
        return {verdict["primary"]: verdict["evidence"]} | others

    return record_with_an_error


def test_errors_make_no_verdict_when_nothing_waits_for_the_device(judge):
    findings = judge("sh", "-c", "echo ready; read line")
    assert next(iter(findings)) == "idle"
    assert "pcie" not in str(findings).lower()


def test_errors_are_evidence_for_the_reads_that_wait(judge):
    findings = judge(sys.executable, "-S", "-c", READ_FOR_EVER)
    assert "pcie_link" not in findings
    assert f"({DRIVE_ADDRESS}) had 1 PCIe error" in " ".join(findings["disk_io"])
