"""On a t4: fits, with the same peak on every run: that of the longest sample."""

import torch

model = torch.nn.Linear(256, 65536).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for rows in torch.utils.data.DataLoader(range(100, 4100, 100), batch_size=None, shuffle=True):
    model(torch.randn(rows, 256, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
