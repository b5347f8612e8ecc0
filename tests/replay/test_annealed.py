import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o.replay import Annealed
from o2o.replay.buffers import as_rows
from tests.replay.test_buffers import replay_with, rows
from tests.replay.test_priorities import random_numbers


def drawn(added, capacity, step=0, offline_share=0, recency=2):
    """A batch whose online states count the rows that were stored after them."""
    replay = replay_with([], capacity=capacity)
    sampler = Annealed(1, Annealed.Settings(offline_share=offline_share, cooling=0.9999, recency=recency))
    for age in reversed(range(added)):
        replay.add(as_rows(**vars(rows([age], 1))))
        sampler.row_added(replay)
    return sampler.sample(*random_numbers(8000), replay, torch.tensor(step))[0]


@pytest.mark.parametrize(("step", "share"), [(0, 0.5), (6931, 0.25), (23_025, 0.05), (10**7, 0)])
def test_the_datasets_share_cools(step, share):
    batch = drawn(5, 5, step, offline_share=0.5)
    assert batch.offline.float().mean().item() == pytest.approx(share, abs=0.02)
    assert (batch.actions[0, :, 0] == -1).equal(batch.offline[0])


@given(added=st.integers(1, 30), capacity=st.integers(1, 12), recency=st.sampled_from([1, 2, 3]))
def test_a_rows_chance_depends_on_its_age_alone_even_after_the_ring_is_full(added, capacity, recency):
    ages, held = drawn(added, capacity, recency=recency).obs.flatten(), min(added, capacity)
    younger = [(ages < age).float().mean().item() for age in range(held + 1)]
    assert younger == pytest.approx([(age / held) ** (1 / recency) for age in range(held + 1)], abs=0.025)


def test_before_the_first_online_row_all_are_the_datasets():
    assert drawn(0, 5).offline.all()
