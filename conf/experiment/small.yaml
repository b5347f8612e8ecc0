# @package _global_
# Table 4's comparison at a budget that a laptop can afford, on replicas of the three medium datasets.
defaults:
  - override /data: replica

seed: [0, 1, 2]
offline:
  steps: 50_000
online:
  steps: 50_000
eval:
  offline_every: 10_000
checkpoint:
  every: 10_000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: awac,iql,pex,drb_tdc
      env: halfcheetah-medium,hopper-medium,walker2d-medium
