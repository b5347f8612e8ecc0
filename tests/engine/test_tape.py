import pytest
import torch
from torch.nn import functional as F

from o2o.config import compose
from o2o.engine import Engine, tape
from o2o.engine.capture import Taped
from o2o.testing.rig import Rig
from tests.training import tiny

CALLS = 30


def repeated(make_work):
    """The state after so many calls, eagerly and captured, and how often the captured Python ran."""
    states, ran = [], []
    for capture in (False, True):
        state = torch.arange(1.0, 7).view(2, 3)
        work, ran = make_work(state), []
        call = Engine(capture=capture).repeatable(lambda work=work, ran=ran: ran.append(work()))
        for _ in range(CALLS):
            call()
        states.append(state)
    assert torch.equal(*states)
    return len(ran)


def test_a_replay_has_the_effect_of_the_call_without_running_it():
    def make(state):
        def work():
            kept = state.mT.contiguous()
            ordered, ranks = (-state).sort(1)
            state.copy_((kept @ ordered).sum(0).sin() + kept.mT.clone().relu_() * 0.9 + ranks)

        return work

    assert repeated(make) < CALLS / 2


@pytest.mark.parametrize("loss", [F.binary_cross_entropy, F.mse_loss, F.huber_loss])
def test_a_reduced_loss_is_replayed(loss):
    assert repeated(lambda state: lambda: state.sub_(loss(state.sigmoid(), state.cos().abs()))) < CALLS / 2


def conjugating(state):
    return lambda: state.add_(
        torch.fft.irfft(torch.fft.rfft(state) * torch.fft.rfft(state.sin()).conj(), 3).tanh()
    )


def branching(state):
    return lambda: state.add_(1 if state[0, 0] < 20 else -7)


def listing(state):
    return lambda: state.add_(state.tolist()[0][0] > 25).add_(1)


def counting(state):
    steps = iter(range(CALLS))
    return lambda: state.add_(next(steps))


def rebinding(state):
    held = [torch.ones(())]

    def work():
        held[0] = held[0] * 1.5
        state.add_(held[0])

    return work


@pytest.mark.parametrize("make", [conjugating, branching, listing, counting, rebinding])
def test_what_a_replay_would_get_wrong_stays_eager(make):
    assert repeated(make) == CALLS


def test_temporaries_share_buffers():
    state, scratch = torch.zeros(100), {}
    for _ in range(2):
        tape.record(lambda: state.copy_(state.cos().sin().exp().tanh()), scratch)
    assert {size: len(buffers) for size, buffers in scratch.items()} == {400: 2}


@pytest.fixture
def taped_updates(monkeypatch):
    """The tapes that were compiled for replay and hold a step of Adam."""
    tapes, compile_ = [], tape.Tape.compile

    def noting(self):
        if any("adam" in str(call[0]) for call in self.calls):
            tapes.append(self)
        return compile_(self)

    monkeypatch.setattr(tape.Tape, "compile", noting)
    return tapes


@pytest.mark.slow
@pytest.mark.parametrize("algo", [*tiny.ALGOS, "cal_ql", "rebrac", "td7", "drb_tdc_plus"])
def test_every_tick_of_an_agent_is_taped_and_has_the_bits_of_an_eager_one(tmp_path, taped_updates, algo):
    (run,) = compose.members(compose.compose(tiny.overrides(tmp_path, algo=algo)))
    outcomes = []
    for capture in (False, True):
        assert not taped_updates
        rig = Rig(run, "online", [0, 1], engine=Engine(capture=capture))
        rig.train((Taped.WARM_UP_CALLS + 4) * rig.agent.period)  # two recordings and two replays
        outcomes.append(rig.outcome())
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
    assert len(taped_updates) == rig.agent.period


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "ticks"), [("drb_tdc", 4), ("pex", 2)])
def test_a_taped_run_has_the_bits_of_an_eager_one(tmp_path, monkeypatch, taped_updates, algo, ticks):
    folders = []
    for capture in ("false", "auto"):
        assert not taped_updates
        monkeypatch.setenv("O2O_CACHE", str(tmp_path / f"{capture} cache"))
        settings = f"capture={capture}", "seed=[0,1]", "algo.updates_per_step=1"
        folders.append(tiny.train(tmp_path, *settings, algo=algo, out=f"is {capture}")[1].folder)
    tiny.assert_same_state(*folders)
    assert tiny.rows(folders[0]) == tiny.rows(folders[1])
    assert len(taped_updates) == ticks  # of both phases
