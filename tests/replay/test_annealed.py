import pytest
import torch

from o2o.replay import Annealed
from o2o.replay.datasets import as_rows
from tests.replay.test_buffers import replay_with, rows
from tests.replay.test_priorities import random_numbers


def drawn(added, step, final_share=0):
    replay = replay_with([], capacity=5)
    for row in range(added):
        replay.add(as_rows(**vars(rows([row], 1))))
    sampler = Annealed(1, Annealed.Settings(offline_share=0.5, cooling=0.9999, final_share=final_share))
    return sampler.sample(*random_numbers(8000), replay, torch.tensor(step))[0]


@pytest.mark.parametrize(("step", "share"), [(0, 0.5), (6931, 0.25), (23_025, 0.05), (10**7, 0)])
def test_the_datasets_share_cools(step, share):
    batch = drawn(5, step)
    assert batch.offline.float().mean().item() == pytest.approx(share, abs=0.02)
    assert (batch.actions[0, :, 0] == -1).equal(batch.offline[0])


@pytest.mark.parametrize(("step", "share"), [(0, 0.5), (2231, 0.4), (10**7, 0.25)])
def test_it_stops_cooling_at_its_final_share(step, share):
    assert drawn(5, step, 0.25).offline.float().mean().item() == pytest.approx(share, abs=0.02)


def test_before_the_first_online_row_all_are_the_datasets():
    assert drawn(0, step=0).offline.all()
