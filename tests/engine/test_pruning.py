"""What a capture leaves out must change no value, on a CPU's tape and in a GPU's graph."""

from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o.engine import Engine, pruning, tracing
from o2o.errors import CaptureFailed
from o2o.testing import pretended_gpu

STEPS = {
    "ones": lambda a, b: torch.ones_like(a),
    "sin": lambda a, b: a.sin(),
    "times": lambda a, b: a * b,
    "plus 1": lambda a, b: a + 1,
    "plus 1.5": lambda a, b: a + 1.5,
    "view": lambda a, b: a.mT,
    "halve in place": lambda a, b: a.mul_(0.5),
    "add in place": lambda a, b: a.add_(b.cos()),
    "write into": lambda a, b: torch.tanh(b.clone(), out=a),
}
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 3), st.integers(0, 3)), max_size=12
)


def kept(work):
    return [call.func.overloadpacket.__name__ for call in pruning.prune(tracing.trace(work).calls).kept()]


def test_unused_constant_and_repeated_operators_are_left_out():
    state = torch.ones(3)

    def work():
        state.cos().exp()
        state.add_(state.sin() * state.sin() + torch.ones_like(state) / 3)
        state.sub_(state.sin())  # not a repeat: `state` has changed

    assert kept(work) == ["sin", "mul", "add", "add_", "sin", "sub_"]


def test_random_numbers_running_statistics_and_tensors_that_outlive_the_call_stay():
    state, mean, held = torch.ones(3, 2), torch.zeros(2), []

    def work():
        state.add_(torch.rand_like(state) - torch.rand_like(state))
        held.append(state.cos())
        torch.nn.functional.batch_norm(state, mean, torch.ones(2), training=True)

    assert {"cos", "native_batch_norm"} <= set(kept(work)) and kept(work).count("rand_like") == 2


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@given(program=PROGRAMS)
def test_any_program_gives_the_same_state_when_captured(device, program):
    def outcome(engine):
        state = torch.arange(4.0, device=engine.device).view(2, 2)

        def work():
            values = [state]
            for name, a, b in program:
                values.insert(0, STEPS[name](values[a % len(values)], values[b % len(values)]))
            state.copy_((values[0] + values[len(values) // 2]).sin())

        call = engine.repeatable(work)
        for _ in range(6 if device == "cuda" else 13):
            call()
        return state.cpu()

    eager = outcome(Engine())
    with pretended_gpu() if device == "cuda" else nullcontext():
        captured = outcome(Engine(device, capture=True))
    assert torch.equal(captured, eager)


def test_work_that_a_trace_cannot_follow_is_not_pruned():
    state = torch.ones(2, 3)
    hidden_copy = torch.inference_mode()(lambda: state.sin().mT.contiguous())
    for work in (hidden_copy, lambda: state.sin().data_ptr(), lambda: torch.empty(3) + state):
        assert tracing.trace(work).obstacle
    assert not tracing.trace(lambda: torch.sin(state, out=torch.empty(2, 3)) + state).obstacle


def test_a_failed_capture_names_the_way_out():
    with pretended_gpu(), pytest.raises(CaptureFailed, match=r"on the host.*capture=false"):
        state = torch.ones(2, device="cuda")
        call = Engine("cuda", capture=True).repeatable(lambda: state.add_(state.sum().item()))
        for _ in range(5):
            call()


def test_a_torch_whose_private_parts_have_moved_names_the_way_out(monkeypatch):
    monkeypatch.delattr(torch._ops.OpOverload, "overloadpacket")
    state = torch.ones(2)
    call = Engine(capture=True).repeatable(lambda: state.add_(1))
    with pytest.raises(CaptureFailed, match="capture=false"):
        for _ in range(10):
            call()
