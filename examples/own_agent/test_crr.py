from pathlib import Path

from o2o.testing import AgentContract


class TestCRR(AgentContract):
    overrides = ("algo=crr", "algo.offline.hidden=[16]")
    config_dir = Path(__file__).parent
