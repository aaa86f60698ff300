"""On a t4: oom, in the process that does the work."""

import subprocess
import sys

import torch

if sys.argv[1:] == ["work"]:
    torch.empty(2**35, dtype=torch.uint8, device="cuda")
else:
    subprocess.run([sys.executable, __file__, "work"])
