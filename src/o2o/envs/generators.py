"""Global random generators of a task's own, so that a task which draws from them still repeats."""

import random
import sys
from typing import Any

import numpy as np


class OwnGenerators:
    """Inside `with`, the global generators of NumPy, Python and torch are these, which `seed` started.

    Draws made outside, by the caller or by another copy of the task, neither see nor move them.
    """

    def __init__(self, seed: int) -> None:
        self._numpy: Any = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()
        # A task that draws from torch has imported it. This package must not, since workers go without.
        torch = sys.modules.get("torch")
        self._torch_generator: Any = torch and torch.default_generator
        self._torch = torch and torch.Generator().manual_seed(seed).get_state()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        numpy, python = np.random.mtrand.get_bit_generator(), random.getstate()
        np.random.mtrand.set_bit_generator(self._numpy)
        random.setstate(self._python)
        self._numpy, self._python = numpy, python
        if self._torch_generator is not None:
            state = self._torch_generator.get_state()
            self._torch_generator.set_state(self._torch)
            self._torch = state
