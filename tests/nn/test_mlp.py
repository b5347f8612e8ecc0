import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from o2o.engine import Engine
from o2o.nn import MLP, Critic, GaussianPolicy, Spec, precision


def spec(*seeds, obs_dim=3, act_dim=2):
    return Spec(obs_dim, act_dim, [torch.Generator().manual_seed(seed) for seed in seeds])


def one_by_one(net, x):
    """Each network on its own, through autograd."""

    def run(flat, h):
        *hidden, (head, head_bias) = net.layout.split(flat[None])
        for weight, bias, *norm in hidden:
            h = F.linear(h, weight[0].T, bias[0, 0])
            h = F.relu(F.layer_norm(h, h.shape[-1:], norm[0][0, 0], norm[1][0, 0]) if norm else h)
        return F.linear(h, head[0], head_bias[0, :, 0])

    return torch.stack([torch.stack([run(w, x[m]) for w in member]) for m, member in enumerate(net.weights)])


@given(
    sizes=st.lists(st.integers(1, 9), min_size=3, max_size=5),
    members=st.integers(1, 3),
    ensemble=st.integers(1, 3),
    rows=st.integers(1, 5),
    layer_norm=st.booleans(),
)
def test_values_and_gradients_equal_separate_networks(sizes, members, ensemble, rows, layer_norm):
    net = MLP(spec(*range(members)), sizes, ensemble=ensemble, layer_norm=layer_norm).double()
    generator = torch.Generator().manual_seed(0)
    net.weights.data.normal_(generator=generator)
    x = torch.randn(members, rows, sizes[0], generator=generator).double().requires_grad_()
    ours, theirs = net(x), one_by_one(net, x)
    slope = torch.randn(ours.shape, generator=generator).double()
    torch.testing.assert_close(ours, theirs)
    with torch.no_grad():
        torch.testing.assert_close(net(x), theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, net.weights], slope) for y in (ours, theirs)))


def test_a_members_weights_depend_on_its_own_generator_alone():
    alone, among = MLP(spec(7), [3, 8, 2]), MLP(spec(1, 7), [3, 8, 2])
    assert torch.equal(alone.weights[0], among.weights[1])
    assert not torch.equal(among.weights[0], among.weights[1])


@pytest.mark.parametrize(
    ("init", "stds"),
    [
        ("torch", [(3 * 50) ** -0.5, (3 * 200) ** -0.5]),
        ("xavier", [(2 / 250) ** 0.5, (2 / 220) ** 0.5]),
        ("orthogonal", [(2 / 200) ** 0.5, (2 / 200) ** 0.5]),
    ],
)
def test_initial_scales(init, stds):
    net = MLP(spec(0), [50, 200, 20], init=init)
    layers = net.layout.split(net.weights.detach()[0])
    assert [weight.std().item() for weight, _ in layers] == pytest.approx(stds, rel=0.03)
    assert all(bias.any() == (init == "torch") for _, bias in layers)


def test_a_subset_is_the_critics_that_the_noise_ranks_first():
    critic = Critic(spec(0, 1), [8], ensemble=4)
    obs, actions = torch.linspace(-1, 1, 50).view(2, 5, 5).split([3, 2], -1)
    noise = torch.tensor([[0.5, -2.0, 3.0, -1.0], [0.0, 1.0, -1.0, 2.0]])
    every = critic(obs, actions)
    expected = torch.stack([every[0, [1, 3]], every[1, [2, 0]]])
    torch.testing.assert_close(critic.subset(obs, actions, 2, noise), expected)


def test_a_frozen_critic_passes_gradients_to_the_actions_only():
    critic = Critic(spec(0), [8])
    obs, actions = torch.ones(1, 4, 3), torch.linspace(-1, 1, 8).view(1, 4, 2).requires_grad_()
    critic.frozen(obs, actions, first=1).sum().backward()
    assert critic.net.weights.grad is None
    torch.testing.assert_close(
        actions.grad, torch.autograd.grad(critic(obs, actions)[:, 0].sum(), actions)[0]
    )


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("ensemble", [1, 3])
def test_a_gradient_penalty_reaches_the_weights(layer_norm, ensemble):
    net = MLP(spec(0, 1), [3, 7, 6, 2], ensemble=ensemble, layer_norm=layer_norm).double()
    x = torch.linspace(-2, 2, 24).sin().view(2, 4, 3).double().requires_grad_()

    def gradients(y):
        (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [net.weights, x])

    ours = gradients(net([x[..., :1], x[..., 1:]]))
    assert ours[0].abs().max() > 1e-3
    torch.testing.assert_close(ours, gradients(one_by_one(net, x)))


@pytest.mark.parametrize("name", ["elu", "gelu", "silu", "mish", "tanh"])
def test_other_activations(name):
    net, x = MLP(spec(0), [3, 5, 2], activation=name), torch.linspace(-3, 3, 12).view(1, 4, 3)
    (weight, bias), (head, head_bias) = net.layout.split(net.weights[0])
    torch.testing.assert_close(net(x)[0], getattr(F, name)(x @ weight + bias) @ head.mT + head_bias.mT)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_bfloat16_rounds_the_hidden_layers_only(layer_norm, native, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: native)
    net = MLP(spec(0, 1), [5, 64, 64, 1], ensemble=2, layer_norm=layer_norm)
    net.layout.split(net.weights.data.flatten(0, 1))[-1][1].fill_(1000)  # bfloat16 counts in fours up here
    x = torch.randn(2, 256, 5, generator=torch.Generator().manual_seed(0)).requires_grad_()

    def outcome():
        y = net(x) - 1000
        return y, *torch.autograd.grad(y.square().sum(), [net.weights, x])

    with precision.updating_in("bf16"):
        rounded = outcome()
    for got, exact in zip(rounded, outcome(), strict=True):
        assert got.dtype == torch.float32
        assert 1e-4 < (got - exact).norm() / exact.norm() < 0.1


def test_tf32_is_allowed_in_the_hidden_layers_and_touches_no_value():
    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if "bmm" in func.__name__:
                allowed[result.shape[1:]] = torch.backends.cuda.matmul.allow_tf32
            return result

    allowed, engine, net, x = {}, Engine(), MLP(spec(0), [3, 8, 1]), torch.linspace(-1, 1, 15).view(1, 5, 3)
    with engine.session(1, "tf32"), engine.updating(5), Noting():
        (values := net(x)).sum().backward()
    assert allowed == {(5, 8): True, (3, 8): True}  # the hidden layer and its gradient
    torch.testing.assert_close(values, one_by_one(net, x))


def test_the_gaussians_log_density_has_the_right_first_and_second_derivatives():
    policy = GaussianPolicy(spec(0, 1), [4], tanh_mean=True, min_log_std=-5).double()
    policy.raw_log_std.weights.data.normal_(std=0.3, generator=torch.Generator().manual_seed(0))
    mean, actions = (x.requires_grad_() for x in torch.linspace(-9, 9, 24).sin().double().view(2, 2, 3, 2))

    def derivatives(log_prob):
        wrt = [mean, actions, policy.raw_log_std.weights]
        first = torch.autograd.grad(log_prob.sin().sum(), wrt, create_graph=True)
        return log_prob, first, torch.autograd.grad(sum(each.square().sum() for each in first), wrt)

    plain = torch.distributions.Normal(mean, policy.log_std().exp()).log_prob(actions).sum(-1)
    torch.testing.assert_close(derivatives(policy.log_prob(mean, actions)), derivatives(plain))
