"""gloo_training.py RENDEZVOUS_FILE SLOW_RANK: trains for ever with DistributedDataParallel."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.profiler import record_function

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
AUGMENT_SECONDS = 0.012 if RANK == int(sys.argv[2]) else 0.001


def augment():
    end = time.thread_time() + AUGMENT_SECONDS
    while time.thread_time() < end:
        sum(range(1000))


torch.set_num_threads(1)
dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=RANK, world_size=WORLD_SIZE)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def step():
    with record_function("augment"):
        augment()
    optimizer.zero_grad()
    model(torch.ones(8, 64)).square().mean().backward()
    optimizer.step()


for _ in range(3):
    step()
print("ready", flush=True)
while True:
    step()
