"""From the offline agent to the online one, by role: the actor, the critics, and then their targets."""

import math
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from o2o.errors import O2OError
from o2o.nn import MLP, Adam, Critic
from o2o.nn.optim import source_of
from o2o.nn.policies import Policy
from o2o.nn.state import restore
from o2o.system.console import warn

NEW_SPREAD = 0.1  # σ of a stochastic policy that follows a deterministic one: TD3's exploration noise


class Parts(nn.Module):
    """Named networks, their targets and their optimisers: an agent, as far as a hand-over sees it."""

    acting: ClassVar[tuple[str, ...] | None] = None
    """The names of the submodules that `act` uses. A saved policy holds only these. `None` keeps all."""
    evaluated_actor = "actor"
    """The name of the actor that evaluations use, which an online agent's actor starts from."""

    def load_pretrained(self, state: "Pretrained") -> None:
        """Take over from the offline agent, whose `state_dict` is `state`.

        By default, each network is copied from the offline one that has the same name and sizes.
        """
        take_over(self, state)


class Pretrained(dict[str, Tensor]):
    """The offline agent's `state_dict`, with that agent itself as `agent`."""

    def __init__(self, agent: Parts) -> None:
        super().__init__(agent.state_dict())
        self.agent = agent


@torch.no_grad()
def hand_over(offline: Parts, online: Parts) -> list[str]:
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


def take_over(online: Parts, state: Pretrained) -> None:
    """Fill each network from the offline part of the same name, and then the targets and optimisers."""
    theirs, ours = _by_role(state.agent, online), dict(online.named_children())
    networks = {
        name: part for name, part in ours.items() if not isinstance(part, Adam) and source_of(part) is None
    }
    carried = [part for name, part in networks.items() if name in theirs and _carry(part, theirs[name])]
    if networks and not carried:
        raise O2OError(
            "algo.online cannot take over from algo.offline: no network has the same name and sizes in "
            "both. Set network sizes under algo.offline. Networks of different kinds need a load_pretrained."
        )
    for name, value in online.state_dict().items():  # the agent's own buffers and parameters
        if "." not in name and name in state and state[name].shape == value.shape:
            value.copy_(state[name])

    # A target or an Adam is copied only if its network was copied unchanged. Any other target is rebuilt.
    unchanged = [part for name, part in networks.items() if name in theirs and _alike(part, theirs[name])]
    copied = set(online.parameters(recurse=False)).union(*(part.parameters() for part in unchanged))
    for name in ours.keys() - networks.keys():
        part, source = ours[name], source_of(ours[name])
        weights = cast(Adam, part).weights if source is None else source.parameters()
        if name in theirs and _alike(part, theirs[name]) and copied.issuperset(weights):
            restore(part, theirs[name].state_dict())
        elif source is not None and any(source in network.modules() for network in carried):
            restore(part, source.state_dict())


def _by_role(offline: Parts, online: Parts) -> dict[str, nn.Module]:
    """The offline parts. Unless `online` has a place for each actor, only the evaluated one goes on."""
    parts, evaluated = dict(offline.named_children()), {offline.evaluated_actor, online.evaluated_actor}
    both_act_with_both = evaluated <= set(offline.acting or ()) & set(online.acting or ())
    if len(evaluated) == 1 or (both_act_with_both and hasattr(online, offline.evaluated_actor)):
        return parts
    others = {name: part for name, part in parts.items() if name not in (*evaluated, "actor_adam")}
    return others | {"actor": parts[offline.evaluated_actor]}


def carry_over(network: nn.Module, state: Pretrained, name: str) -> bool:
    """Copy the offline agent's network `name` into `network`, and return whether their shapes allowed it.

    Args:
        network: A part of the online agent. It may be another kind of policy, or another number of critics.
        state: What `load_pretrained` was given.
        name: The network's attribute in the offline agent. `actor` means the actor that was evaluated.
    """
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
        for name, shared in ours.named_children():  # such as an encoder that all the critics read
            if shared is not ours.net and hasattr(theirs, name):
                _carry(shared, theirs.get_submodule(name))
    else:
        return False
    return True
