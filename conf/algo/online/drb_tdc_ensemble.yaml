# @package algo
# DRB-TDC beyond its paper: docs/drb-tdc-ensemble.md.
defaults:
  - drb_tdc
  - _self_

name: drb_tdc_ensemble
pair: { online: drb_tdc_ensemble, usual_offline: drb_tdc_ensemble }
online:
  _target_: o2o.agents.DRBTDCEnsemble
  critic_only: 0
  candidates: 1
  optimism: 0.0
  critics: ${oc.select:..pair.ensemble.critics,5}
  layer_norm: ${oc.select:..pair.ensemble.layer_norm,true}
  actor_critics: ${oc.select:..pair.ensemble.actor_critics,${.critics}}
