# @package algo
# TD3: docs/td3.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: null
  - _self_

name: td3
pair: { online: td3, usual_offline: none }
updates_per_step: 1
warmup: 25_000
online:
  _target_: o2o.agents.TD3
  target_critics: 2
  actor_critics: 1
  actor_every: 2
  target_noise: 0.2
  target_noise_clip: 0.5
  exploration_noise: 0.1
