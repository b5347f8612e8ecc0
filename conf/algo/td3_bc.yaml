# TD3+BC, with the constraint kept online: docs/td3.md.
defaults:
  - sampler: uniform
  - _self_

name: td3_bc
normalize: true
reward_scale: 1.0
updates_per_step: 1
warmup: 0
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
online:
  _target_: o2o.agents.TD3BC
  hidden: ${..offline.hidden}
  critics: ${..offline.critics}
  layer_norm: ${..offline.layer_norm}
  actor_lr: ${..offline.actor_lr}
  critic_lr: ${..offline.critic_lr}
  discount: ${..offline.discount}
  tau: ${..offline.tau}
  target_critics: ${..offline.target_critics}
  actor_critics: ${..offline.actor_critics}
  actor_every: ${..offline.actor_every}
  target_noise: ${..offline.target_noise}
  target_noise_clip: ${..offline.target_noise_clip}
  exploration_noise: ${..offline.exploration_noise}
  q_weight: ${..offline.q_weight}
