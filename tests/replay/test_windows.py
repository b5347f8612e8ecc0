"""Action chunks, on tiny episodes in which row k has the state k and the action k / 128.

An episode is written as its rows: `.` goes on, `|` is the last before a time limit, `x` terminates, and `+`
terminates although its trajectory goes on. Every reward is 1 unless it is given, and γ is a half.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from o2o import O2OError
from o2o.data.transitions import Transitions
from o2o.envs.spaces import Spaces
from o2o.nn import Spec
from o2o.replay import Prioritized
from o2o.replay.buffers import Replay
from o2o.replay.datasets import Datasets, as_rows
from o2o.replay.extras import BatchRequest
from o2o.replay.n_step import n_step
from o2o.replay.scaling import Scaling
from tests.replay.test_buffers import CPU, RAW, SPACES, STEP


def logged(marks, rewards=None, first=0):
    """An episode's last state lies halfway to the next one's first."""
    k = first + np.arange(len(marks), dtype=np.float32)[:, None]
    after = k + np.float32([[0.5 if mark in "|x" else 1] for mark in marks])
    rewards = np.ones(len(marks), np.float32) if rewards is None else np.float32(rewards)
    return Transitions(k, k / 128, rewards, after, np.array([mark in "x+" for mark in marks]))


def replay_of(*logs, chunk=3, capacity=0, members=1, scaling=RAW, **request):
    datasets = Datasets([(log, SPACES) for log in logs], CPU) if logs else None
    which = range(len(logs)) if logs else [0] * members
    wanted = BatchRequest(discount=0.5, chunk=chunk, **request)
    return Replay(datasets, which, [scaling] * len(which), 1, capacity, CPU, wanted)


def play(replay, *members):
    """Add each member's rows, as the learner does."""
    for marks in zip(*members, strict=True):
        replay.add(np.concatenate([as_rows(**vars(logged(mark, first=replay.added))) for mark in marks]))
        for m, mark in enumerate(marks):
            if mark != ".":
                replay.end_episode(m)
    return replay


def draw(replay, rows, offline=False):
    draws = torch.tensor(list(rows)).expand(len(replay.starts), -1)
    return replay.sample(torch.full(draws.shape, offline), draws, STEP)


def numbers(actions):
    return (128 * actions).round().int().tolist()


def seen(batch, m=0):
    """For each draw: the rows of its actions, its reward, its next state and whether it terminates."""
    assert torch.equal(batch.obs[m, :, 0], 128 * batch.actions[m, :, 0])
    rest = batch.rewards[m], batch.next_obs[m, :, 0], batch.terminals[m]
    return list(zip(numbers(batch.actions[m]), *(column.tolist() for column in rest), strict=True))


def starts(batch):
    return batch.obs[..., 0].int().tolist()


@pytest.fixture(params=["dataset", "online"])
def stored(request):
    """The same rows give the same windows from either buffer."""

    def stored(marks, **options):
        if request.param == "dataset":
            return replay_of(logged(marks), **options)
        return play(replay_of(capacity=50, **options), marks)

    return stored


def test_a_whole_window_is_one_transition():
    batch = draw(replay_of(logged("...|", rewards=[1, 10, 100, 1000])), [0, 1])
    assert seen(batch) == [([0, 1, 2], 1 + 5 + 25, 3, 0), ([1, 2, 3], 10 + 50 + 250, 3.5, 0)]


def test_a_window_that_a_termination_cuts_counts_and_repeats_its_last_action(stored):
    assert seen(draw(stored("...x..|"), range(5))) == [
        ([0, 1, 2], 1.75, 3, 0),
        ([1, 2, 3], 1.75, 3.5, 1),
        ([2, 3, 3], 1.5, 3.5, 1),
        ([3, 3, 3], 1, 3.5, 1),
        ([4, 5, 6], 1.75, 6.5, 0),
    ]


def test_where_a_trajectory_goes_on_its_actions_are_real_and_its_rewards_stop():
    assert seen(draw(replay_of(logged(".++..|", rewards=[1, 2, 4, 8, 16, 32])), range(4))) == [
        ([0, 1, 2], 1 + 1, 3, 1),
        ([1, 2, 3], 2, 4, 1),
        ([2, 3, 4], 4, 5, 1),
        ([3, 4, 5], 8 + 8 + 8, 5.5, 0),
    ]


def test_every_window_that_counts_is_drawn_as_often(stored):
    """Rows 0, 1 and 6 start a window. The draws are each row with each of three remainders."""
    drawn = starts(draw(stored("...|.|..|.|"), range(3 * 11)))[0]
    assert Counter(drawn) == {0: 11, 1: 11, 6: 11}


def test_no_window_runs_from_one_dataset_into_the_next():
    batch = draw(replay_of(logged("...."), logged(".....", first=4)), range(5))
    assert starts(batch) == [[0, 1, 0, 1, 0], [4, 5, 6, 4, 5]]


def test_data_with_no_window_is_refused():
    with pytest.raises(O2OError, match="No episode of the data has 3 steps"):
        replay_of(logged("..|"), logged(".|.|"))


def test_a_window_crosses_the_wrap_of_the_ring_and_never_joins_newest_to_oldest():
    batch = draw(play(replay_of(capacity=6), "." * 8), range(6))  # the slots hold rows 6, 7, 2, 3, 4 and 5
    assert starts(batch) == [[2, 3, 2, 3, 4, 5]]
    assert seen(batch)[4:] == [([4, 5, 6], 1.75, 7, 0), ([5, 6, 7], 1.75, 8, 0)]


def test_each_member_has_the_ends_of_its_own_episodes():
    replay = play(replay_of(capacity=9, members=3), "......", "..|...", ".x..|.")
    assert starts(draw(replay, range(6))) == [[0, 1, 2, 3, 0, 1], [0, 3, 0, 3, 0, 3], [0, 1, 2, 0, 1, 2]]


def test_an_episode_that_is_cut_from_outside_ends_its_windows():
    replay = play(replay_of(capacity=9), "....")
    replay.end_episode(0)
    assert starts(draw(play(replay, "..."), range(7))) == [[0, 1, 4, 0, 4, 4, 0]]


def test_a_member_with_no_online_window_draws_on_its_dataset():
    replay = play(replay_of(logged("..|", first=90), logged("..|", first=70), capacity=6), "..", ".x")
    replay.require_rows()
    batch = draw(replay, [0, 1])
    assert (starts(batch), batch.offline.tolist()) == ([[90, 90], [0, 1]], [[True] * 2, [False] * 2])


def test_without_a_dataset_a_ring_that_has_lost_its_last_window_is_refused():
    replay = play(replay_of(capacity=6), "..|.|.")
    replay.require_rows()
    with pytest.raises(O2OError, match="No stored episode has a whole chunk of 3 steps"):
        play(replay, "|").require_rows()


def test_each_reward_is_scaled_and_shifted_before_the_sum(stored):
    scaling = Scaling(np.float32([10]), np.float32([2]), 3.0, -1.0)
    batch = draw(stored("...x", scaling=scaling), [0, 2, 3])
    assert batch.rewards[0].tolist() == pytest.approx([2 * 1.75, 2 * 1.5, 2])
    assert (batch.obs[0, 0].item(), batch.next_obs[0, 0].item()) == (-5, -3.5)


def test_next_actions_are_the_next_chunk_and_returns_are_discounted_by_the_step(stored):
    batch = draw(stored("....|", chunk=2, extras=("next_actions", "returns_to_go", "ends")), range(4))
    assert numbers(batch.next_actions[0]) == [[2, 3], [3, 4], [4, 4], [4, 4]]
    assert batch.returns_to_go[0].tolist() == [1.9375, 1.875, 1.75, 1.5]
    assert batch.ends[0].tolist() == [0, 0, 0, 1]


def test_a_path_is_made_of_whole_windows_that_follow_each_other(stored):
    batch = n_step(draw(stored("....|..x", chunk=2, path_length=2), [0, 1, 2, 5]), 0.25)
    assert seen(batch) == [
        ([0, 1], 1.875, 4, 0.75),  # the agent's γ² is applied once more
        ([1, 2], 1.875, 4.5, 0.75),
        ([2, 3], 1.5, 4, 0),  # no window starts at row 4
        ([5, 6], 1.75, 7.5, 1),
    ]


def test_a_priority_belongs_to_the_row_that_was_drawn_and_gives_its_window():
    replay = play(replay_of(logged("...|..|", first=50), capacity=6), "....")
    settings = Prioritized.Settings(exponent=1, floor=1, correction=0, dataset=True, refresh_every=None)
    sampler = Prioritized(1, settings)
    sampler.prepare(Spec(1, 3, [torch.Generator()]), replay)
    batch = replay.take(torch.tensor([[1, 2, 7, 10]]), STEP)
    assert numbers(batch.actions[0]) == [[51, 52, 53], [54, 55, 56], [0, 1, 2], [1, 2, 3]]
    sampler.observe_errors(batch, torch.tensor([[2.0, 3, 4, 5]]))
    assert sampler.priorities.values[0, :11].tolist() == [1, 2, 3, 1, 1, 1, 1, 4, 0, 0, 5]


def model(marks, row, chunk, oldest=0, slot=None):
    """What a draw of `row`'s `slot` gives, or None. Only the rows from `oldest` on are stored."""

    def window(first):
        rows = [first]
        while len(rows) < chunk and marks[rows[-1]] in ".+" and rows[-1] + 1 < len(marks):
            rows.append(rows[-1] + 1)
        falls = [k for k, each in enumerate(rows) if marks[each] in "x+"]
        if len(rows) < chunk and not falls:
            return None
        reward = sum(0.5**k for k in range(falls[0] + 1 if falls else chunk))
        after = rows[-1] + (0.5 if marks[rows[-1]] in "|x" else 1)
        return rows + rows[-1:] * (chunk - len(rows)), reward, after, bool(falls)

    counted = list(filter(None, map(window, range(oldest, len(marks)))))
    return window(row) or (counted[(row if slot is None else slot) % len(counted)] if counted else None)


@given(marks=st.text("....|x+", min_size=1, max_size=30), chunk=st.integers(2, 5))
def test_a_datasets_windows_are_those_of_a_plain_model(marks, chunk):
    wanted = [model(marks, row, chunk) for row in range(len(marks))]
    if None in wanted:
        with pytest.raises(O2OError, match="is too long"):
            replay_of(logged(marks), chunk=chunk)
    else:
        assert seen(draw(replay_of(logged(marks), chunk=chunk), range(len(marks)))) == wanted


@given(
    steps=st.lists(st.tuples(*[st.sampled_from(".....||x")] * 2), min_size=8, max_size=24),
    chunk=st.integers(2, 4),
    spare=st.integers(0, 3),
    stop=st.integers(1, 20),
)
def test_online_windows_are_those_of_a_plain_model_at_every_step_and_after_a_restore(
    steps, chunk, spare, stop
):
    capacity = 2 * chunk + spare
    replay = replay_of(chunk=chunk, capacity=capacity, members=2)
    for added, step in enumerate(steps, 1):
        play(replay, *step)
        if added == stop:
            states = [replay.state(m) for m in range(2)]
            replay = replay_of(chunk=chunk, capacity=capacity, members=2)
            replay.restore(states, added)
        rows = range(max(0, added - capacity), added)
        members = list(zip(*steps[:added], strict=True))
        wanted = [[model(marks, row, chunk, rows[0], row % capacity) for row in rows] for marks in members]
        batch = draw(replay, [row % capacity for row in rows])
        for m, own in enumerate(wanted):
            assert None in own or seen(batch, m) == own
        if any(None in own for own in wanted):
            with pytest.raises(O2OError, match="nothing to learn from"):
                replay.require_rows()
        else:
            replay.require_rows()


def tasks():
    """Two tasks on the same steps, with other data between them."""
    first = logged(".+..|", rewards=[-1, 0, -1, -1, -1])
    return first, logged("..x", first=20), logged("...+|", rewards=[-2, -2, -1, 0, -1])


def test_datasets_with_the_same_steps_are_in_the_table_once():
    first, other, second = tasks()
    assert len(Datasets([(log, SPACES) for log in (first, other, second)], CPU).table) == 5 + 3
    moved = replace(second, actions=second.actions + 0.5)
    assert len(Datasets([(first, SPACES), (moved, SPACES)], CPU).table) == 10
    wider = Spaces(1, np.float32([-2]), np.float32([2]))
    assert len(Datasets([(first, SPACES), (second, wider)], CPU).table) == 10


@pytest.mark.parametrize("chunk", [1, 2])
def test_each_task_on_shared_steps_draws_what_it_would_alone(chunk):
    options = {"chunk": chunk, "extras": ("next_actions", "returns_to_go", "ends")}
    options["scaling"] = replace(RAW, reward_scale=2.0, reward_shift=1.0)
    together = draw(replay_of(*tasks(), **options), range(5))
    for m, log in enumerate(tasks()):
        alone = draw(replay_of(log, **options), range(5))
        assert seen(together, m) == seen(alone)
        assert all(torch.equal(together.extras[name][m], own[0]) for name, own in alone.extras.items())
    assert together.rewards[[0, 2], 0].tolist() == {1: [-1, -3], 2: [-0.5, -4.5]}[chunk]
