# @package algo
# TD3+BC with five critics and 3-step returns: docs/drb-tdc-ensemble.md.
defaults:
  - td3_bc
  - _self_

pair:
  offline: drb_tdc_ensemble
  ensemble: ${..offline} # for the online phase, whose critics follow this pretraining only
offline:
  _target_: o2o.agents.NStepTD3BC
  critics: 5
  layer_norm: true
  actor_critics: ${.critics}
  n_step: 3
  evaluate_target: true
