from o2o.testing import AgentContract
from tests.agents.settings import both_phases


def contract(algo, *more, **settings):
    class Contract(AgentContract):
        overrides = (f"algo={algo}", *both_phases(algo, hidden=[12, 10], **settings), *more)

    return Contract


TestTD3 = contract("td3")
TestDDPG = contract("ddpg")
TestTD3BC = contract("td3_bc")
TestDRBTDC = contract("drb_tdc")
TestDRBTDCEnsemble = contract("drb_tdc_ensemble", "algo.online.candidates=3", "algo.online.critic_only=2")
TestSAC = contract("sac")
TestRLPD = contract("rlpd", "algo.updates_per_step=4")
TestAWAC = contract("awac")
TestIQL = contract("iql", actor_decay_steps=200)
TestPEX = contract("pex")

# The paths that no default takes.
TestEnsembleWithACoin = contract("drb_tdc", "ablation=no_drb", critics=5, actor_critics=2, layer_norm=True)
TestSoftmaxAWAC = contract("awac", weights="softmax")
TestSACUnderDRB = contract("sac", "algo/sampler=drb")
