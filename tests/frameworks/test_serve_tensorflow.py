"""TensorFlow's client, against `ebprof serve` and a job that has no profiler server."""

import contextlib
import threading

import environments
import serving
import viewers
from traceme_checks import Job

serve = serving.serve

CLIENT = """
import json, os, sys, tensorflow as tf
answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
client = tf.profiler.experimental.client
print("ready", file=answers)
for line in sys.stdin:
    print(json.dumps(eval(line)), file=answers)
"""


@contextlib.contextmanager
def training():
    job, done = Job("tensorflow"), threading.Event()

    def train():
        while not done.wait(0.05):
            job.do("train", 1)

    thread = threading.Thread(target=train)
    thread.start()
    try:
        yield job
    finally:
        done.set()
        thread.join()
        job.kill()


def test_trace_and_monitor(serve, start, tmp_path):
    client = start(environments.python("tensorflow"), "-c", CLIENT)
    with training() as job:
        address = f"grpc://{serve('--pid', job.pid).address}"
        client.ask(f"client.trace({address!r}, {str(tmp_path)!r}, 2000)")
        summary = client.ask(f"client.monitor({address!r}, 2000, 2)")
    assert "Conv2D" in summary and f"pid {job.pid}" in summary
    with contextlib.closing(viewers.XProf(tmp_path)) as xprof:
        (run,) = xprof.get("runs")
        assert xprof.rows(run, "framework_op_stats", "operation")["Conv2D"]["occurrences"] > 0
