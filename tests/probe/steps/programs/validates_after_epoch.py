"""On a t4: oom in validation, after ten steps that fit."""

import torch

model = torch.nn.Linear(1024, 65536).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(10):
    model(torch.randn(32, 1024, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
print(model(torch.randn(80000, 1024, device="cuda")).mean())
