# @package _global_
# DRB-TDC+ on replicas of the three medium datasets, for as many online steps as `small` has.
defaults:
  - small
  - _self_

out: runs/plus
seed: 0
offline:
  steps: 10_000
eval:
  offline_every: 5_000

hydra:
  sweeper:
    params:
      algo: drb_tdc_plus
