"""For late_changes.py, which finds it in a folder named site-packages: its code passes for an installed library's."""

import os
import random
import threading

import numpy
import torch
import transformers

LARGE = False
PASSES = []
RARELY = 0.25


class InOrder(transformers.Trainer):
    def _get_train_sampler(self, *_):
        return range(len(self.train_dataset))


class Layer(torch.nn.Module):
    large = False

    def __init__(self, work, late):
        super().__init__()
        self.work, self.late, self.settings, self.calls = work, late, {"large": False}, 0
        self.generator = random.Random(4)
        self.register_buffer("flag", torch.tensor(False))

    def forward(self, hidden, batch):
        switches = (LARGE, self.large, self.settings["large"], os.getenv("LARGE"), torch.backends.cudnn.deterministic)
        result = self.work(self, hidden, batch) if self.work else False
        if isinstance(result, torch.Tensor):
            return result
        if result or any(switches):
            torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
        return hidden


class Model(torch.nn.Module):
    def __init__(self, work, late):
        super().__init__()
        self.weight, self.inner = torch.nn.Parameter(torch.ones(64)), Layer(work, late)

    def forward(self, input_ids, position_ids):
        PASSES.append(None)
        return {"loss": self.inner(input_ids[..., None] * self.weight, (input_ids, position_ids)).sum()}


@staticmethod
def identity(_, hidden):
    return hidden.clone()


def asks_the_trainer(layer, *_):
    return getattr(layer.trainer, "large", False)


def reads_a_buffer(layer, *_):
    return bool(layer.flag)


def counts_calls(layer, *_):
    layer.calls += 1
    return layer.calls == layer.late + 3


def reads_the_step(layer, *_):
    return layer.trainer.state.global_step == layer.late


def reads_the_schedule(layer, *_):
    return layer.trainer.lr_scheduler.last_epoch == layer.late


def on_the_host():
    return torch.rand(())


def on_the_card():
    return torch.rand((), device="cuda")


def draws(number):
    return lambda layer, *_: bool(number() < RARELY)


def draws_from_its_generator(layer, *_):
    return layer.generator.random() < RARELY


def reads_tokens(_layer, _hidden, batch):
    return bool((batch[0] == 7).any())


def pads_each_sample(_layer, _hidden, batch):
    return len((batch[1] == 0).nonzero()) > 8


def calls(function):
    return lambda _layer, hidden, _batch: function(hidden)


def calls_on_a_thread(function):
    def work(_layer, hidden, _batch):
        thread = threading.Thread(target=function, args=(hidden.detach(),))
        thread.start(), thread.join()

    return work


def compiles(function):
    return calls(torch.compile(lambda hidden: function(hidden) * 2, backend="eager"))
