import os

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
for reduction, expected in ((dist.ReduceOp.SUM, 7), (dist.ReduceOp.MAX, 4), (dist.ReduceOp.MIN, 3)):
    value = torch.tensor([3 + dist.get_rank()], device="cuda")
    dist.all_reduce(value, op=reduction)
    assert value.item() == expected, (reduction, value)
