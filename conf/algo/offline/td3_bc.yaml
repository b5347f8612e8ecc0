# @package algo
# TD3+BC: docs/td3.md.
defaults:
  - _self_
  - optional /suite/td3_bc@_here_: ${suite}

pair: { offline: td3_bc }
normalize: true
reward_scale: 1.0
offline:
  _target_: o2o.agents.TD3BC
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
  q_weight: 2.5
