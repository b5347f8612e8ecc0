# @package _global_
# A first look at each offline baseline: a short pretraining on one replica.
defaults:
  - override /data: replica
  - override /env: hopper-medium

offline:
  steps: 5_000
online:
  steps: 0
eval:
  offline_every: 1_000
checkpoint:
  every: 1_000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: bc,td3_bc,cql,cal_ql,wsrl,rebrac,fql,td7
