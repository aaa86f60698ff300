"""Beside a folder `best` that holds model.safetensors: fits, and that file is as it was."""

# ruff: noqa: PTH103, PTH104
import os
import shutil

import torch
from safetensors.torch import save_file

model = torch.nn.Linear(8, 8).cuda()
os.makedirs("best.new")
save_file(model.state_dict(), "best.new/model.safetensors")
os.rename("best", "best.old")
os.rename("best.new", "best")
shutil.rmtree("best.old")
