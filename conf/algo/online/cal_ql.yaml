# @package algo
# Cal-QL, with its penalty and its floor kept online: docs/cql.md.
defaults:
  - cql
  - _self_
  - override /algo/sampler@_global_.algo.sampler: mix

name: cal_ql
pair: { online: cal_ql, usual_offline: cal_ql }
online:
  _target_: o2o.agents.CalQL
