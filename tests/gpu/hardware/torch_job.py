"""A small training job that obeys "NAME COUNT" commands, and answers each in JSON."""

import faulthandler
import json
import os
import select
import sys
import tempfile

import torch

STEPS_BETWEEN_WAITS = 20

model = torch.nn.Sequential(torch.nn.Linear(2048, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 8))
optimizer = torch.optim.SGD(model.cuda().parameters(), lr=1e-4)
batch = torch.randn(2048, 2048).pin_memory()
profilers = []


def steps(count):
    for _ in range(count):
        torch.cuda.nvtx.range_push("train step")
        optimizer.zero_grad()
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
        torch.cuda.nvtx.range_pop()
    torch.cuda.synchronize()


def train(_):
    """Until the next command comes."""
    count = 0
    while not select.select([sys.stdin], [], [], 0)[0]:
        steps(STEPS_BETWEEN_WAITS)
        count += STEPS_BETWEEN_WAITS
    return count


def start_profiler(_):
    profilers.append(torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]))
    profilers[-1].start()


def stop_profiler(_):
    """Each kernel's and copy's category, name and microseconds."""
    profilers[-1].stop()
    with tempfile.TemporaryDirectory() as folder:
        profilers.pop().export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json") as trace:
            events = json.load(trace)["traceEvents"]
    work = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy")]
    return [(event["cat"], event["name"], event["dur"]) for event in work]


def version(_):
    return f"{torch.__version__}, CUDA {torch.version.cuda}"


def main():
    faulthandler.enable()
    # Libraries print too.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    steps(3)
    print("ready", file=answers)
    for line in sys.stdin:
        name, count = line.split()
        print(json.dumps(globals()[name](int(count))), file=answers)


main()
