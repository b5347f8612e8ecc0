# @package algo
# IQL with its authors' locomotion settings: docs/iql.md.
defaults:
  - _self_
  - optional /suite/iql@_here_: ${suite}

pair: { offline: iql }
normalize: false
reward_scale: return_range
offline:
  _target_: o2o.agents.IQL
  hidden: [256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  expectile: 0.7
  beta: 3.0
  max_weight: 100
  actor_decay_steps: ${offline.steps}
