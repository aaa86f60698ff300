"""Hand-written loops that see a made-up loss. A comment marks each that must make the job fit only so far."""

import contextlib
import itertools

import torch

with contextlib.suppress(ZeroDivisionError):
    model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def forward():
    return model(torch.randn(1024, 1024, device="cuda")).mean()


def train():
    loss = forward()
    loss.backward()
    optimizer.step()
    return loss.item()


class Stop(Exception):
    pass


class Stopper:
    def __init__(self):
        self.is_done = False

    def __call__(self, loss):
        self.is_done = loss < 1

    def check(self, loss):
        if loss < 1:
            raise Stop

    def __iter__(self):
        return self

    def __next__(self):
        if self.is_done:
            raise StopIteration


def batches(stopper):
    for batch in range(3):  # so far
        if stopper.is_done:
            return
        yield batch


def all_batches():
    for batch in range(2):
        yield batch, batch


def returns():
    for _ in range(3):  # so far
        if train() < 1:
            return


def is_last_in_its_function():
    for _ in all_batches():
        try:
            1 / (train() < 0)
        except ZeroDivisionError:
            continue


for _epoch in range(2):
    for _batch in torch.utils.data.DataLoader(range(2)):
        print(train())
    with torch.no_grad():
        for batch in itertools.count():
            if forward().item() and batch:
                break

is_last_in_its_function()
losses = [train() for _ in range(2)]
returns()

for epoch in range(2):
    for _batch in range(3):  # so far
        if train() < 1 and not epoch:
            break

try:
    for _batch in range(3):  # so far
        Stopper().check(train())
except Stop:
    pass

stopper = Stopper()
for _batch in batches(stopper):
    stopper(train())

stopper = Stopper()
for _batch in stopper:  # so far
    stopper(train())

stopper = Stopper()
for _batch in itertools.takewhile(lambda _: not stopper.is_done, range(3)):  # so far
    stopper(train())

for batch in range(3):  # so far
    loss = forward()
    if loss.item() < batch:
        continue
    loss.backward()
    optimizer.step()

loss = 2
while loss > 1: loss = train()  # so far  # noqa: E701  # fmt: skip
