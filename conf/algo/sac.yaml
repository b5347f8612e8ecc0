# SAC, online from scratch: docs/sac.md.
defaults:
  - sampler: null
  - _self_

name: sac
normalize: false
reward_scale: 1.0
updates_per_step: 1
warmup: 5_000
online:
  _target_: o2o.agents.SAC
  hidden: [256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  init: torch
  target_critics: 2
  actor_value: min
  actor_every: 1
  temperature: 1.0
  temperature_lr: 3.0e-4
  temperature_gradient: log_alpha
  entropy_per_dim: -1.0
