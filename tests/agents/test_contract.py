import pytest

from o2o.testing import AgentContract
from tests.agents.settings import both_phases

slow = pytest.mark.slow


def contract(algo, *more, **settings):
    class Contract(AgentContract):
        overrides = (f"algo={algo}", *both_phases(algo, hidden=[12, 10], **settings), *more)

    return Contract


TestTD3 = slow(contract("td3"))
TestDDPG = slow(contract("ddpg"))
TestTD3BC = slow(contract("td3_bc"))
TestDRBTDC = contract("drb_tdc")
TestDRBTDCEnsemble = slow(
    contract("drb_tdc_ensemble", "algo.online.candidates=3", "algo.online.critic_only=2")
)
TestSAC = contract("sac")
TestRLPD = slow(contract("rlpd", "algo.updates_per_step=4"))
TestAWAC = contract("awac")
TestIQL = slow(contract("iql", actor_decay_steps=200))
TestPEX = contract("pex")

# The paths that no default takes.
TestEnsembleWithACoin = slow(
    contract("drb_tdc", "ablation=no_drb", critics=5, actor_critics=2, layer_norm=True)
)
TestSoftmaxAWAC = slow(contract("awac", weights="softmax"))
TestSACUnderDRB = slow(contract("sac", "algo/sampler=drb"))
TestPrioritisedPair = slow(contract("awac", "algo/online=sac", "algo/sampler=prioritized"))
