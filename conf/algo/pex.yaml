# PEX: docs/iql.md. Its offline phase is IQL's, so the two share their pretraining.
defaults:
  - iql
  - _self_
  - override sampler: mix

name: pex
warmup: 5_000
online:
  _target_: o2o.agents.PEX
  kappa: 10.0
  new_policy: random # or copy
