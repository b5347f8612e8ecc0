import pytest
import torch

from o2o.nn import Adam, Spec, Vector, cosine_decay, polyak, target_of

SPEC = Spec(1, 1, [torch.Generator(), torch.Generator()])


@pytest.mark.parametrize("scale", [None, 0.25])
def test_adam_equals_torchs_for_each_member(scale):
    goals = torch.tensor([[1.0, -2.0, 0.1], [30.0, 0.0, 5.0]])
    vector = Vector(SPEC, 3, 0.5)
    adam = Adam(vector, 0.1)
    for _ in range(20):
        adam.step((vector() - goals).pow(4).sum(1), scale and torch.tensor(scale))
    for ours, goal in zip(vector(), goals, strict=True):
        x = torch.full((3,), 0.5, requires_grad=True)
        reference = torch.optim.Adam([x], 0.1 * (scale or 1))
        for _ in range(20):
            reference.zero_grad()
            (x - goal).pow(4).sum().backward()
            reference.step()
        torch.testing.assert_close(ours, x)


def test_polyak_moves_the_target_by_tau():
    target = target_of(Vector(SPEC, 1, 2.0))
    polyak(target, Vector(SPEC, 1, 10.0), 0.25)
    assert target().tolist() == [[4.0], [4.0]]


def test_the_cosine_stays_at_zero_past_its_horizon():
    values = cosine_decay(torch.tensor([0, 20, 30, 60, 120]), 60)
    assert values.tolist() == pytest.approx([1, 0.75, 0.5, 0, 0], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"betas": (0.5, 0.9)},
        {"weight_decay": 0.3},
        {"weight_decay": 0.3, "decoupled_weight_decay": True},
        {"max_grad_norm": 2.0, "weight_decay": 0.3},
    ],
)
def test_adams_options_equal_torchs(options):
    goals = torch.tensor([[1.0, 0.4, 0.1, 0.3], [30.0, 0.0, 5.0, -2.0]])  # only the second is clipped
    parts = torch.nn.ModuleList([Vector(SPEC, 3, 0.5), Vector(SPEC, 1, 0.5)])
    adam = Adam(parts, 0.1, **options)
    for _ in range(20):
        adam.step((torch.cat([part() for part in parts], 1) - goals).pow(4).sum(1))
    for m, goal in enumerate(goals):
        x = torch.full((4,), 0.5, requires_grad=True)
        reference = torch.optim.Adam([x], 0.1, **{k: v for k, v in options.items() if k != "max_grad_norm"})
        for _ in range(20):
            reference.zero_grad()
            (x - goal).pow(4).sum().backward()
            torch.nn.utils.clip_grad_norm_(x, options.get("max_grad_norm", torch.inf))
            reference.step()
        torch.testing.assert_close(torch.cat([part()[m] for part in parts]), x, rtol=1e-4, atol=1e-5)
