"""Batches of the paper's size, which on some processors are multiplied by another library than small ones."""

import pytest
import torch

from o2o.config import compose
from o2o.engine import Engine, cpu_matmul
from o2o.testing.rig import Data, Rig

CPU = torch.device("cpu")


def trained(algo, seeds, capture, calls=24):
    (run,) = compose.members(compose.compose([f"algo={algo}"]))
    engine = Engine(capture=capture)
    with engine.session(threads=1):
        rig = Rig(run, "online", seeds, data=Data(11, 3, batch_size=256), engine=engine)
        rig.train(calls)
    return rig.agent.state_dict()


def test_products_keep_float32s_precision():
    a, b = torch.randn(2, 3, 256, 256, generator=torch.Generator().manual_seed(0))
    with cpu_matmul.fastest(CPU, 256):
        product = a @ b
    assert (product - a.double() @ b.double()).abs().max() < 2e-4  # bfloat16 is off by 0.1


def test_a_library_that_rounds_fails_the_trial(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: torch.bmm(a.bfloat16().float(), b))
    assert not cpu_matmul._keeps_float32()


@pytest.mark.parametrize(("rows", "switched"), [(256, True), (16, False)])
def test_the_callers_precision_is_given_back(rows, switched, monkeypatch):
    matmul = torch.backends.mkldnn.matmul
    before = matmul.fp32_precision
    monkeypatch.setattr(cpu_matmul, "onednn_helps", lambda: True)
    with cpu_matmul.fastest(CPU, rows):
        assert matmul.fp32_precision == ("bf16" if switched else before)
    assert matmul.fp32_precision == before


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["drb_tdc", "pex", "sac"])
def test_an_eager_member_has_the_same_bits_in_a_group_as_alone(algo):
    alone, grouped = trained(algo, [2], capture=False), trained(algo, [1, 2, 3], capture=True)
    for name, value in alone.items():
        assert torch.equal(value[0], grouped[name][1]) if value.ndim else value == grouped[name], name
