"""o2o's sweeper. Every Hydra application imports this file, so it registers nothing and imports no o2o."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class FoldingSweeper(Sweeper):
    """Runs jobs that differ only in seed, or in a dataset of the same sizes, as members of one program."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.config = config

    def sweep(self, arguments: list[str]) -> Any:
        from o2o.sweep.sweeper import sweep

        assert self.hydra_context is not None and self.config is not None
        return sweep(self.hydra_context, self.config, arguments, self.options)
