# @package _global_
# The paper's Figures 5 and 6: DRB-TDC whole, without DRB and without TDC.
defaults:
  - override /algo: drb_tdc
  - override /data: d4rl
  - override /seeds: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ablation: none,no_drb,no_tdc
      env: walker2d-medium,walker2d-medium-replay
