# @package algo
# FQL, unchanged online: docs/fql.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: uniform
  - _self_

name: fql
pair: { online: fql, usual_offline: fql }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.FQL
  hidden: ${oc.select:..offline.hidden,[512,512,512,512]}
  layer_norm: ${oc.select:..offline.layer_norm,after}
