# python -m o2o.run --config-dir examples/own_agent algo=crr
defaults:
  - sampler: uniform
  - _self_

name: crr
normalize: true
offline:
  _target_: crr.CRR
  hidden: [256, 256]
  critics: 2
  layer_norm: false
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  discount: 0.99
  tau: 0.005
  samples: 4
online:
  _target_: crr.CRR
  hidden: ${..offline.hidden}
  critics: ${..offline.critics}
  layer_norm: ${..offline.layer_norm}
  actor_lr: ${..offline.actor_lr}
  critic_lr: ${..offline.critic_lr}
  discount: ${..offline.discount}
  tau: ${..offline.tau}
  samples: ${..offline.samples}
