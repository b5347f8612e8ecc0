"""A trained policy on its own: the acting networks, the state normaliser and the action bounds."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from o2o import config
from o2o.agents.base import Agent
from o2o.agents.build import build_agent, resolve
from o2o.config import EnvSettings, Node
from o2o.data.scaling import Scaling
from o2o.envs.spaces import Spaces
from o2o.errors import O2OError
from o2o.nn.state import State, restore
from o2o.runs import archive

FILE = "policy.safetensors"


class Controller(nn.Module):
    """`[N, obs_dim]` raw states to `[N, act_dim]` actions in the task's own units."""

    obs_mean: Tensor
    obs_std: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, agent: Agent, obs_dim: int) -> None:
        super().__init__()
        for name, _ in list(agent.named_children()):
            if agent.acting is not None and name not in agent.acting:
                delattr(agent, name)
        self.agent = agent.requires_grad_(False)
        for name in ("obs_mean", "obs_std"):
            self.register_buffer(name, torch.zeros(obs_dim))
        for name in ("low", "high"):
            self.register_buffer(name, torch.zeros(agent.act_dim))

    def forward(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        explore = noise is not None
        noise = obs.new_zeros(obs.shape[0], self.agent.act_noise_dim) if noise is None else noise
        unit = self.agent.act(((obs - self.obs_mean) / self.obs_std)[None], noise[None], explore)[0]
        centre, radius = self.low / 2 + self.high / 2, self.high / 2 - self.low / 2
        return (centre + radius * unit.clamp(-1, 1)).clamp(self.low, self.high)


class Policy:
    """Call it with one state, or with a batch of them, to get actions that the task accepts."""

    def __init__(self, controller: Controller, env: EnvSettings) -> None:
        self._controller = controller
        self.env = env
        self.spaces = Spaces(len(controller.obs_mean), controller.low.numpy(), controller.high.numpy())

    def __call__(self, obs: Any, rng: np.random.Generator | None = None) -> np.ndarray:
        """The evaluation action or, given `rng`, the exploring one."""
        obs = np.array(obs, np.float32)
        if obs.shape[-1:] != (self.spaces.obs_dim,):
            raise O2OError(f"This policy takes states of size {self.spaces.obs_dim}, not {obs.shape}.")
        states = torch.from_numpy(obs.reshape(-1, self.spaces.obs_dim))
        size = (len(states), self._controller.agent.act_noise_dim)
        noise = None if rng is None else torch.from_numpy(rng.standard_normal(size, np.float32))
        with torch.no_grad():
            return self._controller(states, noise).numpy().reshape(*obs.shape[:-1], self.spaces.act_dim)


def save_policy(
    folder: Path, node: Node, agent_state: State, env: EnvSettings, spaces: Spaces, scaling: Scaling
) -> None:
    acting = resolve(node, Agent, "agent")[0].acting
    tensors = {
        f"agent.{name}": value
        for name, value in agent_state.items()
        if acting is None or "." not in name or name.partition(".")[0] in acting
    }
    edges = {"obs_mean": scaling.obs_mean, "obs_std": scaling.obs_std, "low": spaces.low, "high": spaces.high}
    tensors |= {name: torch.tensor(value, dtype=torch.float32) for name, value in edges.items()}
    archive.write(folder / FILE, "policy", {"agent": node, "env": env.model_dump(mode="json")}, tensors)


def load_controller(path: str | Path) -> tuple[Controller, EnvSettings]:
    path = Path(path).expanduser()
    file = path / FILE if path.is_dir() else path
    if not file.is_file():
        raise O2OError(f"There is no policy at {file}. A run writes its own when it finishes.")
    facts, tensors = archive.read(file, "policy")
    module = str(facts["agent"].get("_target_")).replace(":", ".").rpartition(".")[0]
    if module not in sys.modules:  # importing it would run what a file names
        raise O2OError(
            f"{file} needs an agent from the module {module}. If you trust it, import it first; "
            f"on the command line, add --import {module}."
        )
    obs_dim = len(tensors["obs_mean"])
    try:
        controller = Controller(
            build_agent(facts["agent"], "online", [(0, "")], obs_dim, len(tensors["low"])), obs_dim
        )
        restore(controller, tensors)
    except O2OError as error:
        raise O2OError(f"Cannot load {file}: {error}") from error
    return controller, config.check(EnvSettings, facts["env"], "env")


def load_policy(path: str | Path) -> Policy:
    """The final policy of the run folder `path`, or the policy file `path`."""
    return Policy(*load_controller(path))
