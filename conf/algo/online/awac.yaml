# @package algo
# AWAC: docs/awac.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: uniform
  - _self_

name: awac
pair: { online: awac, usual_offline: awac }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.AWAC
