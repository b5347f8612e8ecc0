# @package algo
# CQL with CORL's locomotion settings: docs/cql.md.
defaults:
  - _self_
  - optional /suite/cql@_here_: ${suite}

pair: { offline: cql }
normalize: true
reward_scale: 1.0
offline:
  _target_: o2o.agents.CQL
  hidden: [256, 256, 256]
  critics: 2
  layer_norm: false
  init: small_output
  spread: rescaled
  actor_lr: 3.0e-5
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  target_critics: 2
  actor_value: min
  actor_every: 1
  temperature: 1.0
  temperature_lr: ${.actor_lr}
  temperature_gradient: log_alpha
  entropy_per_dim: -1.0
  backup_actions: 1
  penalty_weight: 10.0
  penalty_actions: 10
  penalty_critics: 2
  target_gap: null
  multiplier: 2.718
