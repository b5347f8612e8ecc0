# @package algo
# TD3+BC, with the constraint kept online: docs/td3.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: uniform
  - _self_

name: td3_bc
pair: { online: td3_bc, usual_offline: td3_bc }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.TD3BC
