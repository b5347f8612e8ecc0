"""Torch's global settings during a session, and uploads, as far as they show without a GPU."""

import sys

import pytest
import torch

from o2o.engine import Engine
from o2o.engine.device import upload
from o2o.testing import pretended_gpu


def test_an_upload_is_pinned_so_the_host_neither_waits_nor_changes_it():
    with pretended_gpu() as gpu:
        into, values = torch.zeros(2, device="cuda"), torch.tensor([1.0, 2.0])
        upload(into, values)
        values.zero_()
        assert [gpu.counts[name] for name in ("uploads", "pageable_uploads", "waits")] == [1, 0, 0]
        assert into.tolist() == [1, 2]


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("allowed", [False, True])
def test_cudnns_tf32_and_rounded_partial_sums_are_off_in_a_session(precision, allowed):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul

    def flags():
        layers = [each.fp32_precision == "tf32" for each in (cudnn.conv, cudnn.rnn)]
        return [*layers, cudnn.allow_tf32, matmul.allow_bf16_reduced_precision_reduction]

    with Engine().session(1), pretended_gpu():  # the outer session undoes this test's own changes
        cudnn.allow_tf32 = matmul.allow_bf16_reduced_precision_reduction = allowed
        with (engine := Engine("cuda")).session(1, precision), engine.updating(1):
            assert flags() == [False] * 4
        assert flags() == [allowed] * 4


def test_a_callers_choice_for_one_kind_of_cudnn_layer_is_given_back():
    conv, rnn = torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    with Engine().session(1):
        conv.fp32_precision, rnn.fp32_precision = "ieee", "tf32"
        with Engine().session(1):
            assert "tf32" not in (conv.fp32_precision, rnn.fp32_precision)
        assert (conv.fp32_precision, rnn.fp32_precision) == ("ieee", "tf32")


@pytest.mark.parametrize(("flag", "value"), [("fp32_precision", "tf32"), ("allow_tf32", True)])
@pytest.mark.parametrize("tf32", [False, True])
def test_a_callers_tf32_is_set_aside_and_given_back(flag, value, tf32):
    matmul = torch.backends.cuda.matmul
    with Engine().session(1):  # which undoes this test's own change
        setattr(matmul, flag, value)
        with (engine := Engine()).session(1, "tf32" if tf32 else "float32"):
            with engine.updating(1):
                assert matmul.allow_tf32 is tf32
            assert not matmul.allow_tf32  # acting stays in float32
        assert getattr(matmul, flag) == value
    assert not matmul.allow_tf32


@pytest.mark.parametrize("precision", ["medium", "high", "highest"])
def test_a_callers_lower_precision_does_not_reach_training(precision):
    with Engine().session(1):
        torch.set_float32_matmul_precision(precision)
        with Engine().session(1):
            assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
        assert torch.get_float32_matmul_precision() == precision


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's OpenMP is restarted")
def test_every_thread_flushes_denormals_while_training_and_none_afterwards():
    def flushed():
        return ((torch.full((1 << 20,), 1e-30) * 1e-10).view(torch.int32) == 0).float().mean().item()

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before = flushed()
    with Engine().session(2):
        during = flushed()
    after = flushed()
    torch.set_num_threads(threads)
    assert (before, during, after) == (0, 1, 0)
