# TD3, online from scratch: docs/td3.md.
defaults:
  - sampler: null
  - _self_

name: td3
normalize: false
reward_scale: 1.0
updates_per_step: 1
warmup: 25_000
online:
  _target_: o2o.agents.TD3
  hidden: [256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  target_critics: 2
  actor_critics: 1
  actor_every: 2
  target_noise: 0.2
  target_noise_clip: 0.5
  exploration_noise: 0.1
