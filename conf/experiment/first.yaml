# @package _global_
# What `make run` trains: a short pretraining that fine-tuning clearly improves on.
defaults:
  - quick
  - override /algo: drb_tdc_plus
  - override /env: halfcheetah-medium
  - _self_

out: runs/first
offline:
  steps: 2_000
online:
  steps: 10_000
eval:
  every: 1_000
  offline_every: 500
