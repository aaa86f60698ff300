"""On a t4: oom in the generator's first update, which follows five of the critic's."""

import torch

critic, generator = torch.nn.Linear(64, 1).cuda(), torch.nn.Linear(64, 262144).cuda()
for_critic, for_generator = (torch.optim.Adam(part.parameters()) for part in (critic, generator))
for _ in range(2):
    for _ in range(5):
        critic(torch.randn(8, 64, device="cuda")).mean().backward()
        for_critic.step()
    generator(torch.randn(20000, 64, device="cuda")).mean().backward()
    for_generator.step()
