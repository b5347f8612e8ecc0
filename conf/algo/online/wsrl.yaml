# @package algo
# WSRL: a warm-up with the pretrained policy, and then online rows only. docs/wsrl.md.
defaults:
  - /algo/sampler@_global_.algo.sampler: null
  - _self_
  - optional /suite/wsrl_online@_here_: ${suite}

name: wsrl
pair: { online: wsrl, usual_offline: wsrl }
updates_per_step: 1
warmup: 5_000
online_batch_size: 1024
online:
  _target_: o2o.agents.WSRL
  slices: 4
  actor_every: 1
  backup_actions: 1
  temperature: 1.0 # used only after a pretraining that has learnt none
