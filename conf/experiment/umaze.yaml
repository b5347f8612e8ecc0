# @package _global_
# A first look at sparse rewards: a short run on the replica of the smallest maze.
defaults:
  - override /algo: iql
  - override /data: replica
  - override /env: antmaze-umaze

offline:
  steps: 100_000
online:
  steps: 50_000
eval:
  every: 10_000
  offline_every: 25_000
checkpoint:
  every: 10_000
