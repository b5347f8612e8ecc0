# @package _global_
# DRB-TDC+ for the paper's 250,000 online steps, on the three medium replicas with one seed.
defaults:
  - plus
  - _self_

out: runs/plus_long # in one folder with those of `plus`, these would extend them
online:
  steps: 250_000

hydra:
  sweeper:
    params:
      env: halfcheetah-medium,hopper-medium,walker2d-medium
