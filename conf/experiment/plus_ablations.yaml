# @package _global_
# DRB-TDC+ whole, and with each main ingredient taken out, on two replicas with two tuning seeds.
defaults:
  - plus
  - _self_

out: runs/plus_ablations
seed: [100, 101]
online:
  steps: 40_000
eval:
  every: 2_500

hydra:
  sweeper:
    params:
      env: halfcheetah-medium,walker2d-medium
      ablation: none,no_encoder,no_n_step,no_drb,no_tdc,no_floor
