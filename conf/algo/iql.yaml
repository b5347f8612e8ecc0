# IQL with its authors' locomotion settings: docs/iql.md.
defaults:
  - sampler: uniform
  - _self_

name: iql
normalize: false
reward_scale: return_range
updates_per_step: 1
warmup: 0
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
online:
  _target_: o2o.agents.IQL
  hidden: ${..offline.hidden}
  critics: ${..offline.critics}
  layer_norm: ${..offline.layer_norm}
  actor_lr: ${..offline.actor_lr}
  critic_lr: ${..offline.critic_lr}
  discount: ${..offline.discount}
  tau: ${..offline.tau}
  expectile: ${..offline.expectile}
  beta: ${..offline.beta}
  max_weight: ${..offline.max_weight}
  actor_decay_steps: null
