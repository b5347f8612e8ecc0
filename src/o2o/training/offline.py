"""The offline phase."""

from o2o.config import RunSettings
from o2o.training.learner import CHUNK
from o2o.training.phase import Phase


class Offline(Phase):
    """A step is one update on the dataset."""

    name = "offline"
    simulates = False

    @classmethod
    def steps(cls, run: RunSettings) -> tuple[int, int, int]:
        return 0, run.offline.steps, run.eval.offline_every

    def begin(self) -> None:
        self.make_learner(self.context.datasets, capacity=0, batch_size=self.run.batch_size, updates=1)
        if self.step:
            self.resume()

    def advance(self, limit: int) -> None:
        count = min(limit - self.step, CHUNK - self.step % CHUNK)
        self.learner.update(count)
        self.step += count
