# @package algo
# TD3+BC on learnt embeddings: docs/drb-tdc-plus.md.
defaults:
  - td3_bc
  - _self_
  - optional /suite/drb_tdc_plus@_here_: ${suite}

pair: { offline: drb_tdc_plus }
reward_scale: 0.1
offline:
  _target_: o2o.agents.EmbeddedTD3BC
  hidden: [128, 128]
  layer_norm: true
  actor_critics: ${.critics}
  actor_lr: 6.0e-4
  critic_lr: 6.0e-4
  tau: 0.01
  n_step: 3
  evaluate_target: true
  encoder_tau: 0.01
  input_gain: 2.5
