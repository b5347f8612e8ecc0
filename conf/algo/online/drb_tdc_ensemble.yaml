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
  actor_critics: ${oc.select:..offline.actor_critics,${.critics}}
