"""The tests that every agent must pass, and a pretended GPU to run `device=cuda` on. Needs pytest."""

from o2o.testing.contract import AgentContract
from o2o.testing.gpu import pretended_gpu

__all__ = ["AgentContract", "pretended_gpu"]
