"""NCCL calls that succeed, which takes a communicator and so a GPU."""

import sys

from machine import attempt
from rig import HERE
from workload import assert_whole

COUNT = 1 << 18


def test_collectives_and_sends(rig):
    rig.need_uprobes()
    found, said = attempt(sys.executable, HERE / "nccl_job.py", "find")
    rig.need(found, said)
    ranks = min(len(rig.machine.gpus), 2)
    job = rig.start(sys.executable, HERE / "nccl_job.py", ranks)
    recording = rig.record("--pid", job.pid, "--sources", "nccl")
    for _ in range(3):
        communicators = job.ask(COUNT).split()
        assert communicators, "the job ended"
    recording.stop()
    rig.fact(f"{ranks} ranks; the calls begin {recording.spans('nccl')[:3]}")
    for name in ("ncclAllReduce", "ncclSend", "ncclRecv"):
        calls = [call["args"] for call in recording.spans("nccl", name)]
        assert [call["communicator"] for call in calls] == communicators * 3
        facts = {(call["bytes"], call["type"], call["result"]) for call in calls}
        assert facts == {(4 * COUNT, "float32", 0)}
    assert_whole(recording, "nccl")
    assert job.finish() == 0
