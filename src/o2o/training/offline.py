"""The offline phase."""

from o2o.config import RunSettings
from o2o.nn.state import restore, stack, under
from o2o.training.learner import CHUNK, Learner
from o2o.training.phase import Phase


class Offline(Phase):
    """A step is one update on the dataset."""

    name = "offline"
    simulates = False

    @classmethod
    def steps(cls, run: RunSettings) -> tuple[int, int, int]:
        return 0, run.offline.steps, run.eval.offline_every

    def begin(self) -> None:
        if self.step:
            restore(self.agent, stack([under("agent", member.load().tensors) for member in self.members]))
        self.learner = Learner(
            self.agent,
            None,
            self.make_replay(self.context.datasets, capacity=0),
            self.context.engine,
            keys=self.keys,
            phase=self.name,
            batch_size=self.run.batch_size,
            done=self.step,
            timers=self.context.timers,
        )

    def advance(self, limit: int) -> None:
        count = min(limit - self.step, CHUNK - self.step % CHUNK)
        self.learner.update(count)
        self.step += count
