"""Named random streams, one for each (seed, dataset, stream, phase, block).

Numbers are drawn a block at a time from a freshly seeded generator. So a member's draws depend on
neither its neighbours nor its evaluations, and a resumed run needs nothing but its step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from o2o.config.identity import derive_seed

BLOCK = 100  # steps; changing it changes every draw

Key = tuple[int, str]  # a member's seed and the name of its dataset


def generators(keys: Sequence[Key], stream: str, phase: str) -> list[torch.Generator]:
    """One CPU generator for each member, for what is drawn once, such as initial weights."""
    return [torch.Generator().manual_seed(derive_seed(*key, stream, phase)) for key in keys]


class Stream:
    """An `[M, BLOCK, *shape]` buffer that is refilled in place, so that a captured graph can read it."""

    def __init__(
        self,
        keys: Sequence[Key],
        name: str,
        phase: str,
        shape: Sequence[int],
        device: torch.device,
        kind: str = "normal",
    ) -> None:
        self.names = [(*key, name, phase) for key in keys]
        self.kind = kind
        # A float32 uniform has too few values to pick evenly among millions of rows.
        dtype = torch.int64 if kind == "integer" else torch.float32
        self.draws = torch.empty((len(keys), BLOCK, *shape), dtype=dtype, device=device)
        self.generator = torch.Generator(device)
        self.block: int | None = None

    def seek(self, step: int) -> None:
        """Fill the buffer with the block that holds `step`."""
        if step // BLOCK == self.block:
            return
        self.block = step // BLOCK
        for name, draws in zip(self.names, self.draws, strict=True):
            self.generator.manual_seed(derive_seed(*name, self.block))
            fill = {"normal": draws.normal_, "uniform": draws.uniform_, "integer": draws.random_}[self.kind]
            fill(generator=self.generator)

    def at(self, slot: Tensor) -> Tensor:
        """The `[M, *shape]` draws of one step. The 0-d `slot` is that step modulo BLOCK."""
        return self.draws.index_select(1, slot[None]).squeeze(1)
