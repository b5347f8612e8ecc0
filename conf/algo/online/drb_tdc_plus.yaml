# @package algo
# DRB-TDC on learnt embeddings, with a selected policy: docs/drb-tdc-plus.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: annealed
  - _self_

name: drb_tdc_plus
pair: { online: drb_tdc_plus, usual_offline: drb_tdc_plus }
updates_per_step: 1
warmup: 2_000
online:
  _target_: o2o.agents.DRBTDCPlus
  actor_lr: 3.0e-4
  exploration_noise: 0.2
  alpha: 0.25
  f_start: 1.0
  f_decay: 3.0e-4
  scale_energy: false
  fall_weight: 300.0
  trial_episodes: 3

ablations:
  no_drb:
    sampler: { _target_: o2o.replay.Coin, p_off: 0.5 }
  no_tdc:
    online: { f_start: 0.0 }
