"""Beside files model.weights, embeddings.npy and trainer_state.json: fits, and all three are as they were."""

# ruff: noqa: PTH123
import json
import pickle

import numpy
import torch

model = torch.nn.Linear(8, 8).cuda()
with open("model.weights", "wb") as file:
    pickle.dump(model.weight.cpu(), file)
numpy.save("embeddings.npy", model.weight.detach().cpu().numpy())
with open("trainer_state.json", "w") as file:
    json.dump({"global_step": 3}, file)
