# @package algo
# CQL, with its penalty kept online: docs/cql.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: uniform
  - _self_

name: cql
pair: { online: cql, usual_offline: cql }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.CQL
  temperature: 1.0 # used only after a pretraining that has learnt none
