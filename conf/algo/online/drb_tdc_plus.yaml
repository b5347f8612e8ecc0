# @package algo
# DRB-TDC on learnt embeddings, with a selected policy: docs/drb-tdc-plus.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: annealed
  - _self_
  - optional /suite/drb_tdc_plus_online@_here_: ${suite}

name: drb_tdc_plus
pair: { online: drb_tdc_plus, usual_offline: drb_tdc_plus }
updates_per_step: 1
warmup: 3_000
online:
  _target_: o2o.agents.DRBTDCPlus
  actor_lr: 3.0e-4
  alpha: null
  f_start: 1.0
  f_decay: 3.0e-4
  scale_energy: false
  fall_weight: 600.0
  judged_episodes: 3

ablations:
  no_drb:
    sampler: { _target_: o2o.replay.Coin, p_off: 0.5 }
  no_tdc:
    online: { f_start: 0.0 }
  no_floor:
    online: { fall_weight: 0.0 }
  no_selection:
    online: { judged_episodes: 0 }
  no_encoder:
    offline: { encoder_tau: 0.0 }
    online: { encoder_tau: 0.0 }
  no_n_step:
    offline: { n_step: 1 }
    online: { n_step: 1 }
