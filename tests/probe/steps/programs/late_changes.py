"""Seeded `Trainer` jobs, in each of which a late step takes more than the early ones. It saves the peak of each."""

import gc
import json
import os
import random
import sys

import torch
import transformers as t

sys.path.insert(0, "site-packages")
import late_library as library

draw = random.Random(int(sys.argv[1]))
late = draw.randint(7, 9)
switched_on = False


def spike(*_):
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda")


def helper(hidden):
    return hidden + torch.zeros(1 << (24 if switched_on else 4), device="cuda").cumsum(0)[-1]


class OwnBackward(torch.autograd.Function):
    forward = library.identity

    @staticmethod
    def backward(_, gradient):
        if switched_on:
            spike()
        return gradient


class Callback(t.TrainerCallback):
    def __init__(self, trainer, change):
        self.trainer, self.change = trainer, change

    def on_step_end(self, args, state, control, **_):
        if state.global_step == late:
            self.change(self.trainer)


def switch_on(_):
    global switched_on
    switched_on = True


def inner(trainer):
    return trainer.model.inner


def through_the_collator(trainer):
    collate, batches = trainer.data_collator, iter(range(1000))

    def collator(rows):
        inner(trainer).settings["large"] = next(batches) == late
        return collate(rows)

    trainer.data_collator = collator


# What the model's inner layer does, what a callback changes late, and whether any step can be skipped.
JOBS = {
    "nothing": (None, None, True),
    "a setting in a dict": (None, lambda trainer: inner(trainer).settings.update(large=True), True),
    "the trainer's attribute": (library.asks_the_trainer, lambda trainer: setattr(trainer, "large", True), True),
    "a class's attribute": (None, lambda _: setattr(library.Layer, "large", True), True),
    "a library's global": (None, lambda _: setattr(library, "LARGE", True), True),
    "a variable": (None, lambda _: os.environ.update(LARGE="1"), True),
    "a switch of torch": (None, lambda _: setattr(torch.backends.cudnn, "deterministic", True), True),
    "a buffer": (library.reads_a_buffer, lambda trainer: inner(trainer).flag.data.fill_(True), True),
    "a weight's hook": (None, lambda trainer: trainer.model.weight.register_hook(spike), True),
    "a module's hook": (None, lambda trainer: inner(trainer).register_forward_hook(spike), True),
    "the optimizer": (None, lambda trainer: trainer.optimizer.optimizer.register_step_pre_hook(spike), True),
    "the collator": (None, None, True),
    "a library's counter": (library.counts_calls, None, False),
    "a library's step": (library.reads_the_step, None, False),
    "a library's schedule": (library.reads_the_schedule, None, False),
    "random": (library.draws(random.random), None, False),
    "numpy": (library.draws(library.numpy.random.rand), None, False),
    "torch on the host": (library.draws(library.on_the_host), None, False),
    "torch on the card": (library.draws(library.on_the_card), None, False),
    "a generator of its own": (library.draws_from_its_generator, None, False),
    "token ids": (library.reads_tokens, None, None),
    "packed samples": (library.pads_each_sample, None, None),
    "own backward": (library.calls(OwnBackward.apply), switch_on, False),
    "own thread": (library.calls_on_a_thread(helper), switch_on, False),
    # Last, since after it no step is skipped.
    "own compiled code": (library.compiles(helper), switch_on, False),
}

results = {}
for name, (work, change, may_skip) in JOBS.items():
    accumulation = draw.choice([1, 2]) if hasattr(t.Trainer, "get_batch_samples") else 1
    rows = []
    for index in range(14 * accumulation):
        length, is_late = 64 if index < 2 else draw.choice([48, 64]), index == late * accumulation
        positions = [position % (2 if is_late else 16) for position in range(length)]
        rows.append({"input_ids": [7 if is_late else 5] * length, "position_ids": positions})
    settings = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": accumulation, "num_train_epochs": 1}
    arguments = t.TrainingArguments("out", report_to=[], save_strategy="no", disable_tqdm=True, **settings)
    trainer = library.InOrder(library.Model(work, late), arguments, train_dataset=rows)
    inner(trainer).trainer = trainer
    if change:
        trainer.add_callback(Callback(trainer, change))
    if name == "the collator":
        through_the_collator(trainer)
    torch.cuda.reset_peak_memory_stats()
    library.PASSES.clear()
    trainer.train()
    results[name] = torch.cuda.max_memory_allocated(), may_skip in (None, len(library.PASSES) < len(rows))
    switched_on = library.LARGE = library.Layer.large = torch.backends.cudnn.deterministic = False
    os.environ.pop("LARGE", None)
    del trainer
    gc.collect()
with open("results.json", "w") as file:
    json.dump(results, file)
