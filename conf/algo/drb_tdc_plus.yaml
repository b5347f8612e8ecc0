# DRB-TDC on learnt embeddings. See docs/algorithms/drb-tdc-plus.md.
extends: td3_bc

reward_scale: 0.1
offline_steps: 30_000
offline:
  _target_: o2o.agents.EmbeddedTD3BC
  hidden: [128, 128]
  layer_norm: true
  actor_critics: ${.critics}
  actor_lr: 6.0e-4
  critic_lr: 6.0e-4
  tau: 0.01
  exploration_noise: 0.2
  n_step: 5
  evaluate_target: true
  average_rate: null
  encoder_tau: 0.01
  input_gain: 2.5

sampler: { _target_: o2o.replay.Annealed, offline_share: 0.5, cooling: 0.9999, final_share: 0.25 }
warmup: 3_000
online_steps: 100_000
online:
  _target_: o2o.agents.DRBTDCPlus
  actor_lr: 3.0e-4
  alpha: null
  f_start: 1.0
  f_decay: 3.0e-4
  scale_energy: false
  fall_weight: 600.0
  fall_cap: 0.2
  average_rate: 0.001
  judged_episodes: 0

suites:
  antmaze: # our adaptation
    reward_shift: -0.1 # r − 1, times reward_scale

ablations:
  no_drb:
    sampler: { _target_: o2o.replay.Coin, p_off: 0.5 }
  no_tdc:
    online: { f_start: 0.0 }
  no_floor:
    online: { fall_weight: 0.0 }
  no_encoder:
    offline: { encoder_tau: 0.0 }
    online: { encoder_tau: 0.0 }
  no_n_step:
    offline: { n_step: 1 }
    online: { n_step: 1 }
