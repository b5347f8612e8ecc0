# @package algo
# IQL, at a constant learning rate: docs/iql.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: uniform
  - _self_

name: iql
pair: { online: iql, usual_offline: iql }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.IQL
  actor_decay_steps: null
