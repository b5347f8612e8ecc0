# @package _global_
# The paper's ablations, and the other reading of its P_off, at the budget of `small`.
defaults:
  - small
  - _self_

hydra:
  sweeper:
    params:
      algo: drb_tdc
      env: walker2d-medium
      ablation: none,no_drb,no_tdc,eq5
