# @package algo
# RLPD: SAC with half of every batch from the dataset: docs/sac.md.
defaults:
  - sac
  - _self_
  - optional /suite/rlpd@_here_: ${suite}
  - override /algo/sampler@_global_.algo.sampler: mix

name: rlpd
pair: { online: rlpd, usual_offline: none }
updates_per_step: 20
online:
  critics: 10
  layer_norm: true
  init: xavier
  actor_value: mean
  actor_every: ${..updates_per_step}
  temperature_gradient: alpha
  entropy_per_dim: -0.5
