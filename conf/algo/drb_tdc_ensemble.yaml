# DRB-TDC beyond its paper: docs/drb-tdc-ensemble.md.
defaults:
  - drb_tdc
  - _self_

name: drb_tdc_ensemble
offline:
  _target_: o2o.agents.NStepTD3BC
  critics: 5
  layer_norm: true
  actor_critics: ${.critics}
  n_step: 3
  evaluate_target: true
online:
  _target_: o2o.agents.DRBTDCEnsemble
  n_step: ${..offline.n_step}
  critic_only: 0
  candidates: 1
  optimism: 0.0
  evaluate_target: ${..offline.evaluate_target}
