"""From the offline agent to the online one, by role: the actor, the critics, and then their targets."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from o2o.errors import O2OError
from o2o.nn import MLP, Adam, Critic
from o2o.nn.policies import Policy
from o2o.nn.state import restore, under
from o2o.system.console import warn

if TYPE_CHECKING:
    from o2o.agents.base import Agent

NEW_SPREAD = 0.1  # σ of a stochastic policy that follows a deterministic one: TD3's exploration noise


class Pretrained(dict[str, Tensor]):
    """The offline agent's `state_dict`, with that agent itself as `agent`."""

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent.state_dict())
        self.agent = agent


@torch.no_grad()
def hand_over(offline: "Agent", online: "Agent") -> list[str]:
    """Let `online` take over, and name its parts that are left as they were built."""
    before = {name: value.clone() for name, value in online.state_dict().items()}
    online.load_pretrained(Pretrained(offline))
    fresh = []
    for name, part in online.named_children():
        same = [torch.eq(value, before[f"{name}.{key}"]) for key, value in part.state_dict().items()]
        if same and all(each.all() for each in same):
            fresh.append(name)
        elif isinstance(part, Critic) and (new := int(same[0].all(2).all(0).sum())):
            fresh.append(f"{new} of the {same[0].shape[1]} networks in {name}")
    return fresh


def take_over(online: "Agent", state: Pretrained) -> None:
    """A part's role is its name. An Adam's moments and a target go on only with the very same network."""
    offline = state.agent
    theirs, ours = dict(offline.named_children()), dict(online.named_children())
    if offline.evaluated_actor != online.evaluated_actor:
        theirs = {"actor": offline.get_submodule(offline.evaluated_actor)} | {
            name: part for name, part in theirs.items() if "actor" not in name
        }
    networks = {
        name: part for name, part in ours.items() if not (isinstance(part, Adam) or "follows" in vars(part))
    }
    carried = [part for name, part in networks.items() if name in theirs and _carry(part, theirs[name])]
    unchanged = [part for name, part in networks.items() if name in theirs and _alike(part, theirs[name])]
    unchanged_weights = {id(weights) for part in unchanged for weights in part.parameters()}
    unchanged_weights |= set(map(id, online.parameters(recurse=False)))
    for name, part in ours.items():
        if name in networks:
            continue
        weights = part.targets if isinstance(part, Adam) else vars(part)["follows"].parameters()
        if name in theirs and _alike(part, theirs[name]) and set(map(id, weights)) <= unchanged_weights:
            restore(part, theirs[name].state_dict())
        elif not isinstance(part, Adam) and any(
            vars(part)["follows"] in network.modules() for network in carried
        ):
            restore(part, vars(part)["follows"].state_dict())
    for name, value in online.state_dict().items():  # the agent's own buffers and parameters
        if "." not in name and name in state and state[name].shape == value.shape:
            value.copy_(state[name])
    if networks and not carried:
        raise O2OError(
            "algo.online cannot take over from algo.offline: no network has the same name and sizes in "
            "both. Set network sizes under algo.offline, or write a load_pretrained."
        )


def carry_over(network: nn.Module, state: Mapping[str, Tensor], name: str) -> bool:
    """Make `network` compute what the offline agent's part `name` does, and say whether that could be done.

    Args:
        network: A part of the online agent. It may be another kind of policy, or another number of critics.
        state: What `load_pretrained` was given.
        name: The part's attribute in the offline agent. `actor` is the one that it was evaluated with.
    """
    if not isinstance(state, Pretrained):
        restore(network, under(name, state))
        return True
    part = getattr(state.agent, state.agent.evaluated_actor if name == "actor" else name, None)
    return isinstance(part, nn.Module) and _carry(network, part)


def _alike(ours: nn.Module, theirs: nn.Module) -> bool:
    def form(part: nn.Module) -> tuple[object, ...]:
        layouts = [module.layout for module in part.modules() if isinstance(module, MLP)]
        return layouts, {name: value.shape for name, value in part.state_dict().items()}

    return form(ours) == form(theirs)


def _carry(ours: nn.Module, theirs: nn.Module) -> bool:
    if isinstance(ours, Policy) and isinstance(theirs, Policy) and ours.tanh_mean != theirs.tanh_mean:
        warn(f"The online policy will not act as the pretrained one, whose tanh_mean is {theirs.tanh_mean}.")
    if _alike(ours, theirs):
        restore(ours, theirs.state_dict())
    elif isinstance(ours, Policy) and isinstance(theirs, Policy):
        return ours.copy_from(theirs, math.log(NEW_SPREAD))
    elif isinstance(ours, Critic) and isinstance(theirs, Critic) and ours.net.layout == theirs.net.layout:
        both = min(ours.net.weights.shape[1], theirs.net.weights.shape[1])
        ours.net.weights.detach()[:, :both] = theirs.net.weights.detach()[:, :both]
    else:
        return False
    return True
