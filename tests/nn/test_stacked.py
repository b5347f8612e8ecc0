"""`Stacked` against the same modules trained one at a time by plain torch."""

import copy

import pytest
import torch
from torch import nn

from o2o import O2OError
from o2o.nn import Adam, Stacked, polyak, target_of
from o2o.nn.state import check_members
from tests.nn.test_mlp import spec

X = torch.randn(2, 9, 3, generator=torch.Generator().manual_seed(0))


def make():
    return nn.Sequential(nn.Linear(3, 6, bias=False), nn.BatchNorm1d(6), nn.GELU(), nn.Linear(6, 2))


class Product(nn.Linear):
    def __init__(self):
        super().__init__(3, 1)

    def forward(self, a, b):
        return super().forward(a * b)


def plain(stacked, *index):
    module = make()
    module.load_state_dict({name: value[index] for name, value in stacked.module.state_dict().items()})
    return module


@pytest.mark.parametrize("ensemble", [None, 3])
def test_it_trains_as_separate_modules_do_with_batch_norm_and_a_target(ensemble):
    net = Stacked(spec(0, 1), make, ensemble)
    target, adam = target_of(net), Adam(net, 0.05)
    places = [(m,) if ensemble is None else (m, e) for m in range(2) for e in range(ensemble or 1)]
    singles = [plain(net, *place) for place in places]
    for _ in range(4):
        adam.step((net(X) - 1).square().flatten(1).sum(1))
    polyak(target, net, 0.25)

    for place, single in zip(places, singles, strict=True):
        start, optimiser = copy.deepcopy(single.state_dict()), torch.optim.Adam(single.parameters(), 0.05)
        for _ in range(4):
            optimiser.zero_grad()
            (single(X[place[0]]) - 1).square().sum().backward()
            optimiser.step()
        torch.testing.assert_close(plain(net, *place).state_dict(), single.state_dict())
        followed = plain(target, *place).eval()
        torch.testing.assert_close(
            followed[1].running_var, start["1.running_var"].lerp(single[1].running_var, 0.25)
        )
        torch.testing.assert_close(target(X)[place], followed(X[place[0]]))


def test_a_copy_is_seeded_by_its_member_alone_and_the_global_generator_is_left_alone():
    before = torch.get_rng_state()
    alone, among = (Stacked(spec(*seeds), make, 2).module[0].weight for seeds in ([7], [1, 7]))
    assert torch.equal(alone[0], among[1]) and torch.equal(before, torch.get_rng_state())
    assert len(among.flatten(0, 1).unique(dim=0)) == 4


def test_frozen_passes_gradients_to_the_inputs_only():
    net, x = Stacked(spec(0, 1), Product, 2), X.clone().requires_grad_()
    net.frozen(x, X).sum().backward()
    assert all(weights.grad is None for weights in net.parameters())
    torch.testing.assert_close(x.grad, torch.autograd.grad(net(x, X).sum(), x)[0])


def test_what_cannot_be_stacked_is_refused_with_a_remedy():
    one = nn.Linear(2, 2)
    with pytest.raises(O2OError, match="a new module each time"):
        Stacked(spec(0, 1), lambda: one)
    with pytest.raises(O2OError, match="Give the module a mask"):
        Stacked(spec(0), lambda: nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.1)))
    for keep in (setattr, lambda *given: nn.Module.register_buffer(*given, persistent=False)):

        def with_random_features(keep=keep):
            keep(layer := nn.Linear(2, 2), "features", torch.randn(2))
            return layer

        with pytest.raises(O2OError, match=r"Linear\.features is a tensor that would not be saved"):
            Stacked(spec(0), with_random_features)


def test_a_network_that_replaces_another_needs_its_own_adam_and_target(capsys):
    old = Stacked(spec(0), make)
    parts = nn.ModuleDict({"net": Stacked(spec(0), make), "adam": Adam(old, 0.1), "target": target_of(old)})
    with pytest.raises(O2OError, match="adam still steps a network that was replaced"):
        check_members(parts, 1)
    parts["adam"] = Adam(parts["net"], 0.1)
    check_members(parts, 1)
    assert "target is the target of a network that was replaced" in capsys.readouterr().err


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    "layer", [nn.Linear(3, 1), nn.Linear(3, 2), nn.LayerNorm(2), nn.ParameterList([torch.ones(5)])]
)
def test_a_bare_layer_is_refused_even_where_its_shape_leads_with_m(layer, members):
    stacked = Stacked(spec(*range(members)), make)
    check_members(nn.ModuleDict({"fine": stacked}), members)
    with pytest.raises(O2OError, match=r"ModuleDict\.bare.*o2o\.nn\.Stacked"):
        check_members(nn.ModuleDict({"fine": stacked, "bare": layer}), members)
