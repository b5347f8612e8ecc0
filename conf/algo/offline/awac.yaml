# @package algo
# AWAC with CORL's settings: docs/awac.md.
defaults:
  - _self_
  - optional /suite/awac@_here_: ${suite}

pair: { offline: awac }
normalize: true
reward_scale: 1.0
offline:
  _target_: o2o.agents.AWAC
  hidden: [256, 256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  temperature: 0.3333
  weights: exp # or softmax
  max_weight: 100
