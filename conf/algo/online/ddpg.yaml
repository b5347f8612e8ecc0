# @package algo
# DDPG: docs/td3.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: null
  - _self_

name: ddpg
pair: { online: ddpg, usual_offline: none }
updates_per_step: 1
warmup: 25_000
online:
  _target_: o2o.agents.DDPG
  critics: 1
  exploration_noise: 0.1
