"""A PyTorch loop that records ten of its own steps.

pip install . torch
sudo EBPROF_PROGRAM=build/ebprof "$(command -v python)" examples/profile_training.py logs
xprof --logdir logs
"""

import sys

import ebprof
import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


@ebprof.scope("load")
def batches(count):
    for _ in range(count):
        yield torch.randn(256, 256), torch.randint(10, (256,))


def train(steps):
    for n, (inputs, labels) in enumerate(batches(steps)):
        with ebprof.step("train", n):
            with ebprof.scope("forward", inputs=inputs):
                loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            with ebprof.scope("backward"):
                optimizer.zero_grad()
                loss.backward()
            optimizer.step()
            if ebprof.enabled():  # on a GPU, item() waits
                ebprof.counter("loss", loss.item())


train(3)  # to warm up
with ebprof.Profile(sys.argv[1], input_shapes=True) as profile:
    train(10)

report = profile.report()
print(f"{report['steps']['count']} steps of {report['steps']['mean_ns'] / 1e6:.1f} ms")
print(f"verdict: {report['verdict']['primary']}; files in {profile.folder}")
