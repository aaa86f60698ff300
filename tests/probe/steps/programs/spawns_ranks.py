"""On two t4 (--set card.count=2): fits, with 1 GiB on the first card and 2 GiB on the second."""

import torch


def work(rank):
    torch.empty((rank + 1) * 2**30, dtype=torch.uint8, device=f"cuda:{rank}")


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
