# RLPD: SAC from scratch, with half of every batch from the dataset: docs/sac.md.
defaults:
  - sac
  - _self_
  - override sampler: mix

name: rlpd
updates_per_step: 20
online:
  critics: 10
  layer_norm: true
  init: xavier
  actor_value: mean
  actor_every: ${..updates_per_step}
  temperature_gradient: alpha
  entropy_per_dim: -0.5
