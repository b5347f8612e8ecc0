# @package _global_
# DRB-TDC+ for the paper's 250,000 online steps, on the three medium replicas with one seed.
defaults:
  - plus
  - _self_

out: runs/plus_long # its own folder, or these runs would continue those of `plus`
online:
  steps: 250_000

hydra:
  sweeper:
    params:
      env: halfcheetah-medium,hopper-medium,walker2d-medium
