"""What sound code sees on the pretended GPU: the values, devices and memory of a real one."""

import copy
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from o2o.testing import pretended_gpu
from tests.testing.test_gpu_refusals import adam, captured, ones

CUDA = torch.device("cuda", 0)


@pytest.fixture
def gpu():
    with pretended_gpu() as gpu:
        yield gpu


def test_torch_is_itself_again_afterwards():
    before = torch.cuda.is_available, torch.cuda.Stream, torch.Generator
    with pytest.raises(KeyError), pretended_gpu():
        x = ones()
        raise KeyError
    assert (torch.cuda.is_available, torch.cuda.Stream, torch.Generator) == before
    assert x.device.type == "cpu"


def test_a_tensor_may_outlive_its_gpu():
    with pretended_gpu(), torch.cuda.stream(torch.cuda.Stream()):
        x = ones()
    with pretended_gpu():
        assert (x + ones()).tolist() == [2, 2, 2]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_device_follows_the_tensor(gpu, mode):
    with mode():
        x, host = ones(2, 2), torch.ones(2, 2)
        there = [x.T.reshape(4), x @ x, x.double(), x.new_tensor([1]), copy.deepcopy(x), torch.zeros_like(x)]
        there += [host.cuda(), host.to(x), host.to(device="cuda"), torch.as_tensor(host, device="cuda")]
        there += [host.cuda(0), host.cuda(None), host.type_as(x)]
        here = [host, x.cpu(), x.to("cpu"), x.to(host), torch.zeros_like(x, device="cpu")]
        assert [(each.device, each.is_cuda, each.is_cpu) for each in there] == [(CUDA, True, False)] * 13
        assert [each.device.type for each in here] == ["cpu"] * 5
        assert x.to("cuda") is x


def test_a_transfer_is_a_copy(gpu):
    array = np.ones(2, np.float32)
    uploads = torch.as_tensor(array, device="cuda"), torch.from_numpy(array).to("cuda")
    array[:] = 5
    uploads[0].cpu().zero_()
    assert [each.tolist() for each in uploads] == [[1, 1], [1, 1]]
    assert (gpu.counts["uploads"], gpu.counts["downloads"]) == (2, 1)


def test_a_copied_module_moves_alone_and_keeps_its_parameters(gpu):
    original = nn.BatchNorm1d(2)
    moved = copy.deepcopy(original)
    weight = moved.weight
    moved.to("cuda")
    again = copy.deepcopy(moved)
    moved.running_var.zero_()
    assert moved.weight is weight
    assert {each.device.type for each in original.state_dict().values()} == {"cpu"}
    assert {each.device for module in (moved, again) for each in module.state_dict().values()} == {CUDA}
    assert again.running_var.tolist() == [1, 1]


def test_new_memory_holds_no_zeros(gpu):
    assert torch.empty(2, device="cuda").isnan().all()
    assert ones().new_empty_strided((2, 2), (1, 2)).isnan().all()


def test_a_capture_does_nothing_and_a_replay_runs_no_python(gpu):
    x, factor, made = ones(2), [2], []
    graph = captured(lambda: made.append(x.mul_(factor[0]).add(1).square()))
    assert x.tolist() == [1, 1]
    assert made[0].isnan().all()
    factor[0] = 10
    graph.replay()
    graph.replay()
    assert (x.tolist(), [each.tolist() for each in made]) == ([4, 4], [[25, 25]])
    assert [gpu.counts[name] for name in ("captures", "captured_operators", "replays")] == [1, 3, 2]


def test_running_statistics_move_once_for_each_replay(gpu):
    norm, x = nn.BatchNorm1d(1, momentum=0.5).cuda(), 8 * ones(2, 1)
    graph = captured(lambda: norm(x))
    assert norm.running_mean.item() == 0
    graph.replay()
    assert (norm.running_mean.item(), norm.num_batches_tracked.item()) == (4, 1)


def test_a_mapped_function_and_its_gradient_are_captured(gpu):
    weights, made = ones(2, 3).requires_grad_(), []

    def work():
        losses = torch.vmap(lambda w: w @ torch.arange(3.0, device=w.device))(weights)
        made.extend(torch.autograd.grad(losses.sum(), weights))

    captured(work).replay()
    assert (made[0].device, made[0].tolist()) == (CUDA, [[0, 1, 2]] * 2)


def test_a_replay_keeps_a_conjugate(gpu):
    x, out = torch.full((1, 1), 1j, device="cuda"), torch.zeros(1, 1, dtype=torch.cfloat, device="cuda")
    captured(lambda: out.copy_(x.conj() @ x)).replay()
    assert out.item() == 1


class Skips(TorchDispatchMode):
    """Gives unwritten memory for a square, and a tensor from before the capture for a root."""

    def __init__(self, root):
        super().__init__()
        self.root, self.made = root, weakref.WeakSet()

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.sqrt.default:
            return self.root.detach()
        if func is torch.ops.aten.pow.Tensor_Scalar:
            return args[0].new_empty_strided(args[0].shape, args[0].stride())
        result = func(*args, **(kwargs or {}))
        self.made.add(result.untyped_storage())
        return result


def test_a_mode_inside_the_capture_decides_what_the_graph_holds(gpu):
    x, needs_the_square, skips = ones(2), ones(2), Skips(7 * ones(2))

    def work():
        with skips:
            needs_the_square.copy_(x**2)
            x.add_(2 * x.sqrt())

    graph = captured(work)
    assert len(skips.made) == 2, "the graph keeps a temporary tensor alive"
    graph.replay()
    assert x.tolist() == [15, 15]
    assert needs_the_square.isnan().all()
    assert gpu.counts["captured_operators"] == 3


def test_counts_show_work_that_was_queued_while_the_host_had_a_copy_to_wait_for(gpu):
    x, done = ones(), torch.cuda.Event()
    graph = captured(x.neg_)
    for queued in (0, 3):
        host = x.to("cpu", non_blocking=True)
        done.record()
        for _ in range(queued):
            graph.replay()
        done.synchronize()
        assert host.numpy().tolist() == [1, 1, 1]
        assert gpu.counts["launches_behind_events"] == queued


def test_fused_adam_steps_every_piece_of_a_flat_tensor(gpu):
    flat = ones(100)
    captured(lambda: adam(list(flat.split(3)))).replay()
    assert flat.tolist() == pytest.approx([0.9] * 100)


def test_bfloat16_products_round_unless_float32_is_asked_for(gpu):
    a, b = torch.tensor([[[256, 1]]], dtype=torch.bfloat16, device="cuda"), ones(1, 2, 1).bfloat16()
    bias, made = ones(1, 1, 1), []
    graph = captured(
        lambda: made.extend(
            [a @ b, torch.bmm(a, b, torch.float32), torch.baddbmm(bias, a, b, torch.float32, beta=2)]
        )
    )
    graph.replay()
    assert [each.item() for each in made] == [256, 257, 259]
    assert [each.dtype for each in made] == [torch.bfloat16, torch.float32, torch.float32]


def test_memory_runs_out_and_comes_back():
    with pretended_gpu(memory=1000):
        x = ones(200)
        view = x[:10]
        assert torch.cuda.mem_get_info() == (200, 1000)
        for too_much in (x.clone, torch.ones(51).cuda, lambda: ones(10**15)):
            with pytest.raises(torch.OutOfMemoryError, match="of which 200 are free"):
                too_much()
        del x
        assert torch.cuda.memory_allocated() == 800
        del view
        torch.cuda.empty_cache()
        assert (torch.cuda.mem_get_info("cuda"), torch.cuda.max_memory_allocated()) == ((1000, 1000), 800)


def test_an_old_gpu_only_emulates_bfloat16():
    with pretended_gpu(capability=(7, 5)):
        assert torch.cuda.get_device_capability() == (7, 5)
        assert not torch.cuda.is_bf16_supported(including_emulation=False)
    with pretended_gpu():
        assert torch.cuda.is_bf16_supported(including_emulation=False)


@pytest.mark.slow
def test_a_module_runs_on_it_with_its_arguments_and_its_exit_code(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import sys, torch\nprint(sys.argv[1:], torch.ones(1, device='cuda').device)\nsys.exit(3)"
    )

    def command(*words):
        module = [sys.executable, "-m", "o2o.testing.gpu"]
        return subprocess.run([*module, *words], cwd=tmp_path, capture_output=True, text=True)

    done = command("mine", "-m", "a=1")
    assert (done.returncode, done.stdout) == (3, "['-m', 'a=1'] cuda:0\n")
    assert "operators 1" in done.stderr
    assert "Name a module first" in command("experiment=quick").stderr
