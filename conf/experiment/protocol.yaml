# @package _global_
# DRB-TDC at the paper's length, 1,000,000 updates and then 250,000 steps, on the nine replicas with one seed.
defaults:
  - table4
  - override /data: replica
  - _self_

out: runs/protocol
seed: 0

hydra:
  sweeper:
    params:
      algo: drb_tdc
