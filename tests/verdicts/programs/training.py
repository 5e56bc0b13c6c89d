"""training.py WORKERS SLEEP WORK: trains for ever on items that each take this much to load."""

import sys
import time

import torch

workers, sleep, work = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])


class Items(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        if sleep:
            time.sleep(sleep)
        sum(i * i for i in range(work))
        return torch.ones(512)


torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(6)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
for number, batch in enumerate(torch.utils.data.DataLoader(Items(), 32, num_workers=workers)):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
    if number == 2:
        print("ready", flush=True)
