"""Clone the ant that walks the AntMaze replicas, from real rows of D4RL's small maze.

python -m experiments.replicas.ant FOLDER    (FOLDER holds `antmaze-{umaze,umaze-diverse}-v0.npz`)

The ant learns which action came before each displacement. Asking it for a displacement then steers it.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from experiments.replicas.cloning import mlp
from o2o.data.replica import steering

CREDIT = "Fitted to rows of D4RL's AntMaze v0 (Fu, Kumar, Nachum, Tucker and Levine, 2020), CC BY 4.0."
SLICES = ("antmaze-umaze-v0.npz", "antmaze-umaze-diverse-v0.npz")
HORIZON = 8  # steps over which a displacement is taken
UPDATES = 6000
JITTER = 0.1  # noise on the scaled inputs, against learning the rows' own noise by heart


def examples(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """What the ant sensed and what it did, in each row that eight unbroken steps follow."""
    rows = np.load(file)
    obs, after = rows["observations"], rows["next_observations"]
    broken = (after[:-1] != obs[1:]).any(axis=1) | rows.get("crosses_reset", np.zeros(len(obs), bool))[:-1]
    segment = np.r_[0, np.cumsum(broken)]
    usable = np.flatnonzero(segment[:-HORIZON] == segment[HORIZON:])
    inputs = [steering.senses(obs[row], obs[row + HORIZON, :2] - obs[row, :2]) for row in usable]
    return np.array(inputs, np.float32), rows["actions"][usable]


def clone(folder: Path, target: Path) -> None:
    torch.manual_seed(0)
    sensed, actions = map(np.concatenate, zip(*(examples(folder / name) for name in SLICES), strict=True))
    shift, scale = sensed.mean(axis=0), sensed.std(axis=0)
    inputs, targets = torch.from_numpy((sensed - shift) / scale), torch.from_numpy(actions)
    net = mlp(inputs.shape[1], targets.shape[1])
    optimiser = torch.optim.AdamW(net.parameters(), 2e-3, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, UPDATES)
    for _ in range(UPDATES):
        rows = torch.randint(len(inputs), (256,))
        guess = net(inputs[rows] + JITTER * torch.randn_like(inputs[rows])).tanh()
        loss = (guess - targets[rows]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    print(f"{len(inputs):,} rows; squared error {(net(inputs).tanh() - targets).square().mean():.3f}")

    arrays = {"shift": shift, "scale": scale, "levels": np.zeros(1, np.float32)}
    for number, layer in enumerate(net[::2]):
        arrays[f"weight{number}"] = layer.weight.detach().half().numpy()
        arrays[f"bias{number}"] = layer.bias.detach().numpy()
    arrays["weight0"] = np.pad(arrays["weight0"], ((0, 0), (0, 1)))  # the ant ignores a `Behaviour`'s level
    target.write_bytes(save(arrays, metadata={"credit": CREDIT}))


if __name__ == "__main__":
    clone(Path(sys.argv[1]), Path(steering.__file__).with_name("policies") / "ant.safetensors")
