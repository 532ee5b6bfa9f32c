"""A PyTorch test of known size."""

import argparse
import time
from pathlib import Path

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mib", type=int, required=True)
parser.add_argument("--seconds", type=float, default=0)
parser.add_argument("--after", type=Path, help="a file to wait for before allocating")
parser.add_argument("--ready", type=Path, help="a file to create once the memory is held")
parser.add_argument("--until", type=Path, help="a file to wait for before ending")
options = parser.parse_args()


def await_file(path):
    while path and not path.exists():
        time.sleep(0.02)


await_file(options.after)
held = torch.ones(options.mib * 2**18, dtype=torch.float32, device="cuda")
torch.cuda.synchronize()
if options.ready:
    options.ready.touch()
time.sleep(options.seconds)
await_file(options.until)
