# @package _global_
# DRB-TDC+ on the nine replicas, with three seeds.
defaults:
  - protocol
  - _self_

out: runs/plus
seed: [0, 1, 2]
offline:
  steps: 30_000
online:
  steps: 100_000
eval:
  offline_every: 10_000
checkpoint:
  every: 10_000

hydra:
  sweeper:
    params:
      algo: drb_tdc_plus
