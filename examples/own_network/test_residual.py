from pathlib import Path

from o2o.testing import AgentContract


class TestResidual(AgentContract):
    overrides = ("algo=residual", "algo.offline.hidden=[8]")
    config_dir = Path(__file__).parent
