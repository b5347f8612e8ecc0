# @package algo
# SAC: docs/sac.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: null
  - _self_

name: sac
pair: { online: sac, usual_offline: none }
updates_per_step: 1
warmup: 5_000
online:
  _target_: o2o.agents.SAC
  init: torch
  target_critics: 2
  actor_value: min
  actor_every: 1
  temperature: 1.0
  temperature_lr: 3.0e-4
  temperature_gradient: log_alpha
  entropy_per_dim: -1.0
