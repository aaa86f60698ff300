"""On a t4: oom. Each batch is skipped for lack of memory, so nothing was trained."""

import torch

model = torch.nn.Linear(64, 262144).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(5):
    try:
        model(torch.randn(20000, 64, device="cuda")).mean().backward()
        optimizer.step()
    except torch.cuda.OutOfMemoryError:
        print("batch skipped")
