"""A GPU that this build of torch cannot use is refused, with the command that installs one that can."""

import pytest
import torch

from o2o import O2OError
from o2o.engine import Engine
from o2o.testing import pretended_gpu
from tests.training import tiny

INSTALL = "uv pip install .*--torch-backend cu126"


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
def test_too_old_a_driver_is_refused_unless_the_cpu_is_asked_for(monkeypatch, device):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(O2OError, match=f"newer driver.*{INSTALL}.*device=cpu"):
        Engine(device)
    assert Engine("cpu").device.type == "cpu"


def test_a_machine_without_a_gpu_takes_its_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Engine("auto").device.type == "cpu"
    with pytest.raises(O2OError, match="torch sees 0 GPUs"):
        Engine("cuda")


@pytest.mark.parametrize("capability", [(6, 1), (7, 0)])
def test_a_run_on_too_old_a_card_is_refused_before_any_kernel(tmp_path, capability):
    with pretended_gpu(capability=capability) as gpu, pytest.raises(O2OError, match=f"too old.*{INSTALL}"):
        tiny.train(tmp_path, "device=auto", algo="td3_bc")
    assert gpu.counts["operators"] == 0


@pytest.mark.parametrize(
    ("capability", "built_for"),
    [
        ((7, 5), ["sm_75", "sm_90"]),
        ((8, 9), ["sm_75", "sm_86", "sm_90a", "sm_100f", "compute_120"]),
        ((12, 0), ["sm_75", "sm_120"]),
        ((7, 0), ["sm_50", "sm_70", "sm_90"]),
        ((9, 4), ["gfx942"]),
    ],
)
def test_a_card_that_the_build_covers_is_used(capability, built_for):
    with pretended_gpu(capability=capability), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
        with (engine := Engine("auto")).session(1):
            assert torch.ones(1, device=engine.device).is_cuda


def test_a_card_that_is_newer_than_the_build_is_refused():
    with pretended_gpu(capability=(12, 0)), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_50", "sm_90"])
        with pytest.raises(O2OError, match=r"too new.*driver 580"), Engine("auto").session(1):
            pass
