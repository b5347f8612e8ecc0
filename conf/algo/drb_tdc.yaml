# DRB-TDC. See docs/algorithms/drb-tdc.md. It pretrains with TD3+BC, so the two share their pretraining.
extends: td3_bc

sampler: drb
warmup: 5_000
online:
  _target_: o2o.agents.DRBTDC
  alpha: 1.0
  f_start: 1.0
  f_decay: 1.0e-4
  scale_energy: true
  exploration_noise: 0.2

ablations:
  no_drb:
    sampler: { _target_: o2o.replay.Coin, p_off: 0.5 }
  no_tdc:
    online: { f_start: 0.0 }
  eq5:
    sampler: { p_off: eq5 }
