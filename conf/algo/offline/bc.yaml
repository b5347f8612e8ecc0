# @package algo
# Behaviour cloning, with CORL's settings: docs/bc.md.
defaults:
  - _self_
  - optional /suite/bc@_here_: ${suite}

pair: { offline: bc }
normalize: true
reward_scale: 1.0
offline:
  _target_: o2o.agents.BC
  hidden: [256, 256]
  actor_lr: 3.0e-4
