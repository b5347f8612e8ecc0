# @package algo
# PEX: docs/iql.md.
defaults:
  - iql
  - _self_
  - override /algo/sampler@_global_.algo.sampler: mix

name: pex
pair: { online: pex, usual_offline: iql }
warmup: 5_000
online:
  _target_: o2o.agents.PEX
  kappa: 10.0
  new_policy: random # or copy
