"""On a t4: oom. Every row passes the filter on a card, so an unknown mask must not keep none."""

import torch

hidden = torch.nn.Linear(1024, 1024).cuda()(torch.randn(80000, 1024, device="cuda"))
kept = hidden[hidden.norm(dim=-1) > 5.0]
print(torch.nn.Linear(1024, 65536).cuda()(kept).shape)
