"""On a t4: oom. The thread dies of it, although the process ends with status 0."""

import threading

import torch

worker = threading.Thread(target=lambda: torch.empty(2**35, dtype=torch.uint8, device="cuda"))
worker.start()
worker.join()
