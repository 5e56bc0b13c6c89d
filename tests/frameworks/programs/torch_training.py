"""A training job. Each command is the name of a function here, and is answered with JSON."""

import collections
import contextlib
import ctypes
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function, schedule

ITEMS = 24
loaders = {}
churners, calming, outcomes = [], threading.Event(), collections.Counter()


def train(steps, after_step=lambda: None, wrap=lambda model: model):
    """From the same start each time. Returns a digest of the weights."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(16 * 30 * 30, 64),
    )
    forward = wrap(model)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(int(steps)):
        with record_function("forward"):
            loss = forward(torch.randn(32, 3, 32, 32)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after_step()
    weights = [parameter.detach().flatten()[:4096].tolist() for parameter in model.parameters()]
    return hashlib.sha256(repr(weights).encode()).hexdigest()


def stall(seconds):
    """One step of ten is slow. The annotation is open for all of them."""
    pauses = iter([0] * 4 + [float(seconds)] + [0] * 5)
    with record_function("epoch"):
        train(10, lambda: time.sleep(next(pauses)))


def traced(path, work):
    with profile(
        activities=[ProfilerActivity.CPU],
        record_shapes=True,
        schedule=schedule(wait=0, warmup=0, active=1000),
    ) as profiler:
        result = work(profiler.step)
    profiler.export_chrome_trace(path)
    return result


def profiled(steps, path):
    return traced(path, lambda step: train(steps, step))


def unusual_inputs():
    from torch._subclasses.fake_tensor import FakeTensorMode

    for dtype in "uint8 int8 int16 int32 int64 half double cfloat bool bfloat16".split():
        torch.ones((1, 2, 1, 2, 1, 2, 3), dtype=getattr(torch, dtype)).clone()
    torch.empty(2, dtype=torch.float8_e4m3fn).t()
    torch.cat([torch.ones(2, 3), torch.ones(4, 3)])
    torch.cat([torch.ones(1)] * 31)
    torch.ones(3, 3)[torch.tensor([0, 1])]
    torch.eye(3).to_sparse().coalesce()
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]).relu()
    torch.vmap(torch.sin)(torch.ones(2, 3))
    torch.einsum("ij->i", torch.ones(2, 3))
    with FakeTensorMode():
        torch.ones(2, 5).sin()
    try:
        torch.ones(2, 3) @ torch.ones(2, 3)
    except RuntimeError:
        pass


def unusual(path):
    traced(path, lambda step: unusual_inputs())


def compiled():
    """Tracing it runs operators on tensors with symbolic sizes."""
    from torch._dynamo.utils import counters

    torch._dynamo.reset()
    counters.clear()
    digest = train(2, wrap=lambda model: torch.compile(model, backend="aot_eager", dynamic=True))
    return [digest, counters["stats"], torch.autograd._profiler_enabled()]


@torch.inference_mode()
def infer(passes, ending):
    """Equal layers, which repeat more often than the passes do."""
    layers = [layer for _ in range(6) for layer in (nn.Linear(64, 64), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Softmax(1) if ending == "softmax" else nn.Linear(64, 2))
    batch = torch.ones(8, 64)
    for _ in range(int(passes)):
        model(batch)
        time.sleep(0.002)


def churn():
    """Until `calm`, threads run operators and throw, and one forks children that run some."""

    def compute():
        weights = torch.ones(4, 4)
        with record_function("churn"), contextlib.suppress(RuntimeError):
            weights @ torch.ones(3)
        return (weights @ weights).sum().item() == 64

    def fork():
        # As a DataLoader does. A thread's first operator takes a lock, which the child may inherit.
        torch.ones(1)
        if not (pid := os.fork()):
            os._exit(int(torch.ones(3).sum()))
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3

    def repeat(work):
        while not calming.is_set():
            outcomes[f"{work.__name__} {work()}"] += 1

    churners.extend(
        threading.Thread(target=repeat, args=[work]) for work in (compute, compute, fork)
    )
    for thread in churners:
        thread.start()


def churned(forks, products):
    """Waits for that many more."""
    wanted = outcomes + collections.Counter(
        {"fork True": int(forks), "compute True": int(products)}
    )
    while not outcomes >= wanted:
        time.sleep(0.01)


def calm():
    calming.set()
    for thread in churners:
        thread.join()
    return outcomes


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return thread.native_id


def threads():
    return [in_thread(lambda: [torch.ones(3).cos() for _ in range(5000)]) for _ in range(3)]


def crossed():
    """Scopes that end out of order, on another thread, and never."""
    first, second, moved, loaders["open"] = (
        record_function(name).__enter__() for name in ("first", "second", "moved", 'open "\n')
    )
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    in_thread(lambda: moved.__exit__(None, None, None))


class Items(torch.utils.data.Dataset):
    def __init__(self, wait_for_agent):
        self.wait_for_agent = wait_for_agent

    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        with record_function("load"):
            item = torch.full((2,), float(index)).neg()
        while self.wait_for_agent and not has_agent():
            time.sleep(0.01)
        return item, os.getpid()


def has_agent():
    """Whether it is there, and has had time to send what this process has done."""
    for task in Path("/proc/self/task").iterdir():
        try:
            if (task / "comm").read_text() == "ebprof-agent\n":
                return sleeps(task) > 10
        except OSError:
            pass
    return False


def sleeps(task):
    return int((task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])


def epoch(method, kept=""):
    """Returns the sum of the items, and who loaded them. New workers wait to be recorded."""
    loader = loaders.get(method) or torch.utils.data.DataLoader(
        Items(not kept),
        batch_size=4,
        num_workers=2,
        multiprocessing_context=method,
        persistent_workers=bool(kept),
    )
    if kept:
        loaders[method] = loader
    batches = iter(loader)
    items, pids = zip(*(next(batches) for _ in range(len(loader))), strict=True)
    time.sleep(0.3)
    return [torch.cat(items).sum().item(), sorted(set(torch.cat(pids).tolist()))]


def children():
    """Children that run no operator."""
    subprocess.run(["true"], check=True)
    if not (pid := os.fork()):
        time.sleep(0.5)
        os._exit(0)
    os.waitpid(pid, 0)


def orphan():
    """The child runs its first operator when told to, and goes on until it has no callback."""
    waiting, loaders["orphan"] = os.pipe()
    if not os.fork():
        os.read(waiting, 1)
        had_callback = has_callback()
        while has_callback():
            torch.ones(1)
        os._exit(7 if had_callback else 1)


def release_orphan():
    os.write(loaders["orphan"], b"x")
    return os.waitstatus_to_exitcode(os.wait()[1])


def has_callback():
    function = ctypes.CDLL("libtorch_cpu.so")["_ZN2at18hasGlobalCallbacksEv"]
    function.restype = ctypes.c_bool
    return function()


def names(count, prefix):
    for number in range(int(count)):
        with record_function(f"{prefix} {number}"):
            pass


torch.set_num_threads(1)
if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        command, *arguments = line.split()
        print(json.dumps(globals()[command](*arguments)), flush=True)
