# @package algo
# TD7, on its own rows only: docs/td7.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: lap
  - _self_

name: td7
pair: { online: td7, usual_offline: td7, warmup_after: { none: 25_000 } }
updates_per_step: 1
warmup: ${oc.select:.pair.warmup_after.${.pair.offline},5_000}
online:
  _target_: o2o.agents.TD7
  tau: ${oc.select:..offline.tau,1.0}
  bc_weight: 0.0
  checkpoints: true
