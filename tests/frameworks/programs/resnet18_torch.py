"""ResNet-18 with random weights, on one thread. `run N` and `profiled N` answer with seconds."""

import sys
import time

import torch
from torch import nn


def convolution(inputs, outputs, size, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.body = nn.Sequential(
            convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, image):
        return (self.body(image) + self.shortcut(image)).relu_()


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        convolution(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )


@torch.inference_mode()
def run(count):
    began = time.perf_counter()
    for _ in range(count):
        model(image)
    return time.perf_counter() - began


def profiled(count):
    """Leaves out the time that the profiler takes to start, and to build its trace."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
        return run(count)


torch.set_num_threads(1)
torch.manual_seed(0)
model = resnet18().eval()
image = torch.randn(1, 3, 224, 224)
run(2)
print("ready", flush=True)
for line in sys.stdin:
    command, count = line.split()
    print({"run": run, "profiled": profiled}[command](int(count)), flush=True)
