"""However a run was stopped, resumed, extended or shortened, it finishes as an unbroken one does."""

import random
import signal

import pytest
import torch

from o2o.config import compose
from o2o.errors import Interrupted
from o2o.runs import archive
from o2o.training import trainer
from tests.training import quick, tiny

SCHEDULE = ("log.every=4", "eval.every=6", "checkpoint.every=5", "offline.steps=7")


def record(folder):
    """All that a finished run gives its user."""
    facts, policy = archive.read(folder / "policy.safetensors", "policy")
    weights = {name: value.tolist() for name, value in policy.items()}
    return quick.result(folder), tiny.rows(folder), facts, weights


def test_a_run_shortened_to_where_it_was_stopped_has_a_final_score(tmp_path):
    with quick.stopped_at("online", 7):
        quick.train(tmp_path, *SCHEDULE, "online.steps=30")
    (shortened,) = quick.train(tmp_path, *SCHEDULE, "online.steps=7")
    (unbroken,) = quick.train(tmp_path, *SCHEDULE, "online.steps=7", out="unbroken")
    assert shortened.final_return == tiny.evaluations(unbroken.folder)["online", 7]
    assert record(shortened.folder) == record(unbroken.folder)


def test_an_extended_run_keeps_no_evaluation_from_where_it_once_ended(tmp_path):
    (short,) = quick.train(tmp_path, *SCHEDULE, "online.steps=9")
    assert ("online", 9) in tiny.evaluations(short.folder)
    (long,) = quick.train(tmp_path, *SCHEDULE, "online.steps=12")
    assert [step for phase, step in tiny.evaluations(long.folder) if phase == "online"] == [0, 6, 12]
    (unbroken,) = quick.train(tmp_path, *SCHEDULE, "online.steps=12", out="unbroken")
    assert record(long.folder) == record(unbroken.folder)


class Crash(BaseException):
    """Nothing catches it, so it leaves the folder as a kill does."""


def crash():
    raise Crash


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("drb_tdc", []),
        ("pex", ["eval.episodes=2"]),
        ("td3_bc", ["algo/sampler=prioritized", "algo.offline_sampler=${algo.sampler}", "online.warmup=0"]),
    ],
)
def test_random_sequences_of_stops_crashes_and_budgets(tmp_path, monkeypatch, algo, more):
    (base,) = compose.members(compose.compose(quick.overrides(tmp_path, *SCHEDULE, *more, algo=algo)))
    rng, unbroken, compared = random.Random(algo), {}, set()

    def train(steps, out):
        with monkeypatch.context() as patch:
            patch.setenv("O2O_CACHE", str(tmp_path / out / "cache"))
            online = base.online.model_copy(update={"steps": steps})
            return trainer.train([base.model_copy(update={"online": online, "out": str(tmp_path / out)})])[0]

    for sequence in range(3):
        out, reached, finished = f"sequence{sequence}", 0, []
        for _ in range(7):
            steps = rng.choice([reached, reached, reached + rng.randint(1, 5), reached + 9, *finished])
            ahead = [("online", step) for step in range(reached + 1, steps + 1)]
            early = [("offline", rng.randint(1, 7)), ("online", -1), ("online", 0)] * 3 * (not reached)
            moment = rng.choice([*ahead, *early, ("online", 99)] if rng.random() < 0.7 else [("online", 99)])
            ends = rng.choice([crash, *[lambda: signal.raise_signal(signal.SIGTERM)] * 2])
            try:
                with quick.after_step(*moment, ends):
                    result = train(steps, out)
            except (Interrupted, Crash):
                reached = moment[1] if moment in ahead else reached
                continue
            if steps not in unbroken:
                unbroken[steps] = train(steps, f"unbroken{steps}").folder
            assert result.status == "finished" and result.final_return is not None
            assert record(result.folder) == record(unbroken[steps])
            compared.add((sequence, steps))
            reached, finished = max(reached, steps), [steps]
    assert len(compared) >= 5


def test_a_run_stopped_in_the_warm_up_can_end_with_its_pretraining(tmp_path):
    """PEX's online policy is another than its offline one, even before any update."""
    with quick.stopped_at("online", -1):
        quick.train(tmp_path, algo="pex")
    (shortened,) = quick.train(tmp_path, "online.steps=0", algo="pex")
    (unbroken,) = quick.train(tmp_path, "online.steps=0", algo="pex", out="unbroken")
    assert record(shortened.folder) == record(unbroken.folder)
    torch.testing.assert_close(tiny.tensors(shortened.folder), tiny.tensors(unbroken.folder))
