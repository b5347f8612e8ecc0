"""The offline phase."""

from o2o.nn.state import restore, stack, under
from o2o.training.learner import CHUNK
from o2o.training.phase import Phase


class Offline(Phase):
    """A step is one update on the dataset."""

    name = "offline"

    def begin(self) -> None:
        if self.step:
            restore(self.agent, stack([under("agent", member.load().tensors) for member in self.members]))
        self.learner = self.make_learner(sampler=None, capacity=0, updates_per_step=1)

    def advance(self, limit: int) -> None:
        count = min(limit - self.step, CHUNK - self.step % CHUNK)
        self.learner.update(count)
        self.step += count
