"""Runs the models in a folder. It imports ONNX Runtime only for its first session."""

import os
import sys
import threading

import numpy as np

folder = sys.argv[1]
sessions = {}


def open_session(model, *flags):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_profiling = "profiled" in flags
    options.profile_file_prefix = f"{folder}/{model}-{os.getpid()}"
    if "parallel" in flags:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.inter_op_num_threads = 2
    sessions[model] = ort.InferenceSession(
        f"{folder}/{model}.onnx", options, providers=["CPUExecutionProvider"]
    )
    return "opened"


def run(model, count, rows=256):
    """Returns how many runs failed."""
    failures = 0
    for _ in range(int(count)):
        try:
            sessions[model].run(None, {"x": np.ones((int(rows), 512), "f")})
        except Exception:
            failures += 1
    return failures


def together(count, *models):
    threads = [threading.Thread(target=run, args=(model, count, 2)) for model in models]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return "done"


def profile(model):
    return sessions[model].end_profiling()


COMMANDS = {"open": open_session, "run": run, "together": together, "profile": profile}
print("ready", flush=True)
for line in sys.stdin:
    command, *arguments = line.split()
    print(COMMANDS[command](*arguments), flush=True)
