import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o.engine.random_streams import BLOCK, Stream

CPU = torch.device("cpu")


def draw(keys, step, name="a", phase="online", kind="normal"):
    stream = Stream(keys, name, phase, [4], CPU, kind)
    stream.seek(step)
    return stream.at(torch.tensor(step % BLOCK))


@given(st.lists(st.integers(-(2**63), 2**64 - 1), min_size=2, max_size=4, unique=True), st.integers(0, 10**9))
def test_a_members_draws_do_not_depend_on_its_group(seeds, step):
    keys = [(seed, "hopper") for seed in seeds]
    assert torch.equal(draw(keys, step), torch.cat([draw([key], step) for key in keys]))


def test_every_part_of_the_key_changes_the_draws():
    key = [(0, "hopper")]
    draws = [
        draw(key, 0),
        draw([(1, "hopper")], 0),
        draw([(2**32, "hopper")], 0),
        draw([(0, "walker")], 0),
        draw(key, 1),
        draw(key, BLOCK),
        draw(key, 0, name="b"),
        draw(key, 0, phase="offline"),
    ]
    assert len(torch.cat(draws).unique()) == 4 * len(draws)


@pytest.mark.parametrize(("kind", "mean", "std"), [("normal", 0, 1), ("uniform", 0.5, 12**-0.5)])
def test_moments(kind, mean, std):
    stream = Stream([(0, "")], "a", "online", [1000], CPU, kind)
    stream.seek(0)
    assert [stream.draws.mean().item(), stream.draws.std().item()] == pytest.approx([mean, std], abs=0.01)
