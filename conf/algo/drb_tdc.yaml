# DRB-TDC: docs/drb-tdc.md. Its offline phase is TD3+BC's, so the two share their pretraining.
defaults:
  - td3_bc
  - _self_
  - override sampler: drb

name: drb_tdc
warmup: 5_000
online:
  _target_: o2o.agents.DRBTDC
  alpha: 1.0
  f_start: 1.0
  f_decay: 1.0e-4
  scale_energy: false

ablations:
  no_drb:
    sampler: { _target_: o2o.data.samplers.Coin, p_off: 0.5 }
  no_tdc:
    online: { f_start: 0.0 }
  eq5:
    sampler: { p_off: eq5 }
