# @package _global_
# DRB-TDC for the paper's 250,000 online steps, after the short pretraining of `small`.
defaults:
  - small
  - _self_

out: runs/long # in one folder with those of `small`, these would extend them
seed: 0
online:
  steps: 250_000

hydra:
  sweeper:
    params:
      algo: drb_tdc
