"""From a config node to an agent or a sampler, and the checks that need their classes."""

import pkgutil
from collections.abc import Sequence
from typing import Any, TypeVar

import torch

from o2o import config
from o2o.agents.base import Agent
from o2o.config import Node, RunSettings
from o2o.engine.random_streams import Key, generators
from o2o.errors import O2OError
from o2o.nn import MLP, Spec
from o2o.replay.samplers import Sampler

Part = TypeVar("Part", Agent, Sampler)


def resolve(node: Node, base: type[Part], where: str) -> tuple[type[Part], Any]:
    """The class that `node` names, and its checked settings."""
    target = node.get("_target_")
    if not isinstance(target, str):
        raise O2OError(f"{where} needs a _target_ that names its class; this algorithm has no {where}.")
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        advice = "Put its module in the --config-dir folder, or on PYTHONPATH."
        raise O2OError(f"Cannot import {where}._target_={target}: {error}. {advice}") from error
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise O2OError(f"{where}._target_={target} is not a subclass of {base.__name__}.")
    return kind, config.check(kind.Settings, {k: v for k, v in node.items() if k != "_target_"}, where)


def build_agent(node: Node, phase: str, keys: Sequence[Key], obs_dim: int, act_dim: int) -> Agent:
    kind, cfg = resolve(node, Agent, f"algo.{phase}")
    return kind(Spec(obs_dim, act_dim, generators(keys, "init", phase)), cfg)


def build_sampler(node: Node | None, members: int) -> Sampler | None:
    if node is None:
        return None
    kind, cfg = resolve(node, Sampler, "algo.sampler")
    return kind(members, cfg)


def check(run: RunSettings) -> None:
    """Refuse, before any work, hyperparameters and pairings that cannot run."""
    algo = run.algo
    nodes = {"offline": algo.offline, "online": algo.online}
    agents = {
        phase: build_agent(node, phase, [(0, "")], 1, 1) for phase, node in nodes.items() if node is not None
    }
    sampler = build_sampler(algo.sampler, 1)
    if "online" not in agents:
        return
    if sampler is not None and sampler.needs_energy and not agents["online"].reports_energy:
        raise O2OError(f"The sampler {type(sampler).__name__} needs an energy, which algo={algo.name} lacks.")
    if "offline" in agents:
        _check_handover(agents["offline"], agents["online"])


def _check_handover(offline: Agent, online: Agent) -> None:
    advice = "algo.online cannot take over from algo.offline: {}. Set network sizes under algo.offline."
    pretrained = dict(offline.named_modules())
    for name, network in online.named_modules():
        other = pretrained.get(name)
        if isinstance(network, MLP) and isinstance(other, MLP) and network.layout != other.layout:
            raise O2OError(advice.format(f"their {name.removesuffix('.net')} networks differ"))
    try:
        with torch.no_grad():
            online.load_pretrained(offline.state_dict())
    except O2OError as error:
        raise O2OError(advice.format(error)) from error
