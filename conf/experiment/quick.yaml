# @package _global_
# Both phases of DRB-TDC in a few minutes on one core, with no download and no login.
defaults:
  - override /algo: drb_tdc
  - override /env: hopper-medium
  - override /data: short_replica

offline:
  steps: 15_000
online:
  steps: 12_000
eval:
  every: 3_000
  offline_every: 5_000
  episodes: 5
checkpoint:
  every: 5_000
wandb:
  mode: offline
