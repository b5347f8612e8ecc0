# @package _global_
# Table 4's methods on replicas of the three medium datasets, with two seeds and a fifth of the pretraining.
defaults:
  - protocol
  - _self_

out: runs/comparison
seed: [0, 1]
offline:
  steps: 200_000
eval:
  offline_every: 100_000

hydra:
  sweeper:
    params:
      algo: awac,iql,pex,drb_tdc
      env: halfcheetah-medium,hopper-medium,walker2d-medium
