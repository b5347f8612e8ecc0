"""One member's share of a module's state. Every saved tensor leads with the member axis or is 0-d."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from o2o.errors import O2OError

State = dict[str, Tensor]


def member_of(module: nn.Module, member: int) -> State:
    """A copy, on the CPU, of the member's tensors. Their member axis stays, with length 1."""
    return {
        name: (value[member : member + 1] if value.ndim else value).to("cpu", copy=True)
        for name, value in module.state_dict().items()
    }


def stack(members: Sequence[State]) -> State:
    """The state of a group whose members are all at the same step."""
    return {
        name: torch.cat([member[name] for member in members]) if value.ndim else value
        for name, value in members[0].items()
    }


def under(prefix: str, state: Mapping[str, Tensor]) -> State:
    """The part of `state` that belongs to the submodule called `prefix`."""
    return {name.removeprefix(f"{prefix}."): v for name, v in state.items() if name.startswith(f"{prefix}.")}


def restore(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Copy `state` into `module` in place, so that captured graphs see it. Other entries are ignored."""
    for name, value in module.state_dict().items():
        if name not in state:
            raise O2OError(f"the saved weights have no {name}")
        if state[name].shape != value.shape:
            saved, wanted = list(state[name].shape), list(value.shape)
            raise O2OError(f"the saved {name} has shape {saved}, and this network's has {wanted}")
        value.copy_(state[name])
