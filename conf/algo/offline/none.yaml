# @package algo
# No pretraining. These are the settings that the online phase would otherwise follow.
defaults:
  - _self_
  - optional /suite/from_scratch@_here_: ${suite}

pair: { offline: none }
normalize: false
reward_scale: 1.0
online:
  hidden: [256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
