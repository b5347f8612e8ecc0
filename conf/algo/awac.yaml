# AWAC with CORL's settings: docs/awac.md.
defaults:
  - sampler: uniform
  - _self_

name: awac
normalize: true
reward_scale: 1.0
updates_per_step: 1
warmup: 0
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
online:
  _target_: o2o.agents.AWAC
  hidden: ${..offline.hidden}
  critics: ${..offline.critics}
  layer_norm: ${..offline.layer_norm}
  actor_lr: ${..offline.actor_lr}
  critic_lr: ${..offline.critic_lr}
  discount: ${..offline.discount}
  tau: ${..offline.tau}
  temperature: ${..offline.temperature}
  weights: ${..offline.weights}
  max_weight: ${..offline.max_weight}
