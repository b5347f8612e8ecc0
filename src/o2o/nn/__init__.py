"""Networks and optimisers whose every tensor leads with the member axis M."""

from o2o.nn.critics import Critic, Value
from o2o.nn.mlp import MLP, Spec, Vector
from o2o.nn.optim import Adam, cosine_decay, polyak, target_of
from o2o.nn.policies import DeterministicPolicy, GaussianPolicy, SquashedGaussianPolicy

__all__ = [
    "MLP",
    "Adam",
    "Critic",
    "DeterministicPolicy",
    "GaussianPolicy",
    "Spec",
    "SquashedGaussianPolicy",
    "Value",
    "Vector",
    "cosine_decay",
    "polyak",
    "target_of",
]
