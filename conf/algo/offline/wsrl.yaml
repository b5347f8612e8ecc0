# @package algo
# WSRL's pretraining, which is CQL with ten critics: docs/wsrl.md.
defaults:
  - cql
  - _self_
  - optional /suite/wsrl@_here_: ${suite}

pair: { offline: wsrl }
normalize: false
offline:
  hidden: [256, 256]
  critics: 10
  layer_norm: true
  actor_layer_norm: true
  init: small_last_hidden
  spread: network
  actor_lr: 1.0e-4
  temperature_gradient: alpha
  backup_actions: 10
  penalty_weight: 5.0
