# @package algo
# ReBRAC, with no penalty in the target and a fading one in the actor: docs/rebrac.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: mix
  - _self_

name: rebrac
pair: { online: rebrac, usual_offline: rebrac }
updates_per_step: 1
warmup: 0
online:
  _target_: o2o.agents.ReBRAC
  actor_critics: ${.critics}
  critic_bc: 0.0
  bc_decay_steps: 1_000_000
