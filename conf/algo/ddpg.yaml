# DDPG, online from scratch: docs/td3.md.
defaults:
  - sampler: null
  - _self_

name: ddpg
normalize: false
reward_scale: 1.0
updates_per_step: 1
warmup: 25_000
online:
  _target_: o2o.agents.DDPG
  hidden: [256, 256]
  critics: 1
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  exploration_noise: 0.1
