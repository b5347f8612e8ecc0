"""Train the policies that ship in src/o2o/data/replica/policies.

python -m experiments.replicas.train FOLDER [NAME ...]    (FOLDER holds `{name}-v2.npz`, real D4RL rows)
"""

import sys
from pathlib import Path

import torch

from experiments.replicas.cloning import Clone, read_episodes

POLICIES = Path(__file__).parents[2] / "src/o2o/data/replica/policies"

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        Clone(read_episodes(Path(sys.argv[1]) / f"{name}-v2.npz")).fit().save(
            POLICIES / f"{name}.safetensors"
        )
