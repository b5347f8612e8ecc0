# @package algo
# FQL, adapted to locomotion: docs/fql.md.
defaults:
  - _self_
  - optional /suite/fql@_here_: ${suite}

pair: { offline: fql }
normalize: false
reward_scale: 1.0
offline:
  _target_: o2o.agents.FQL
  hidden: [512, 512, 512, 512]
  critics: 2
  layer_norm: after
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  distill_weight: 1.0
  normalize_q: true
  target_value: min
  flow_steps: 10
