import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o.agents import bellman_error
from o2o.nn import Spec
from o2o.replay import Priorities, Prioritized
from o2o.replay.buffers import as_rows
from tests.replay.test_buffers import STEP, replay_with, rows


def random_numbers(count):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(2**62, (1, count), generator=generator), torch.rand(1, count, generator=generator)


@given(st.dictionaries(st.integers(0, 699), st.floats(0.125, 8), min_size=1, max_size=6))
def test_rows_are_drawn_in_proportion_to_their_priorities(given):
    table = Priorities(replay_with([], offline=range(700)), initial=0)
    table.set(torch.tensor([list(given)]), torch.tensor([list(given.values())]))
    drawn, counts = table.draw(*random_numbers(4000)).unique(return_counts=True)
    assert drawn.tolist() == sorted(given)
    assert (counts / 4000).tolist() == pytest.approx(
        [given[r] / sum(given.values()) for r in sorted(given)], abs=0.035
    )


def test_the_extreme_random_numbers_still_pick_stored_rows():
    table = Priorities(replay_with([], offline=range(300)))
    assert table.draw(torch.tensor([[0, 2**40 - 1]]), torch.tensor([[0, 1 - 2**-24]])).tolist() == [[0, 299]]


def test_prioritised_replay_by_hand():
    replay = replay_with([], offline=[10, 11, 12], capacity=2)
    sampler = Prioritized(1, Prioritized.Settings(exponent=0.5, floor=0.25, correction=1))
    sampler.prepare(Spec(1, 1, [torch.Generator()]), replay)
    sampler.observe_errors(replay.take(torch.tensor([[0, 1, 1]]), STEP), torch.tensor([[0.0, 16, -4]]))
    replay.add(as_rows(**vars(rows([500], 1))))
    sampler.row_added(replay)
    assert sampler.priorities.values[0, :5].tolist() == pytest.approx([0.5, 4, 1, 4, 0])

    batch, _ = sampler.sample(*random_numbers(500), replay, STEP)
    seen = torch.stack([batch.obs[0, :, 0], batch.weights[0], batch.offline[0]], 1).unique(dim=0)
    torch.testing.assert_close(
        seen, torch.tensor([[10, 1, 1], [11, 1 / 8, 1], [12, 1 / 2, 1], [500, 1 / 8, 0]])
    )


def test_the_bellman_error_weights_rows_and_reports_the_worst_critic():
    batch = replay_with([]).take(torch.tensor([[0, 1]]), STEP, weights=torch.tensor([[1.0, 0.5]]))
    vars(batch)["errors"] = []
    loss = bellman_error(torch.tensor([[[1.0, 2], [-3, 0]]]), torch.zeros(1, 2), batch)
    assert (loss.item(), batch.errors[0].tolist()) == ((1 + 0.5 * 4) / 2 + 9 / 2, [[3, 2]])
