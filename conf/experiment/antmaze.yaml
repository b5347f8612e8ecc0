# @package _global_
# The usual comparison on sparse rewards: 6 algorithms, D4RL's 6 AntMaze datasets, 5 seeds.
defaults:
  - override /data: d4rl
  - override /seeds: paper

online:
  steps: 1_000_000 # as in the published scores

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: iql,pex,cal_ql,rlpd,wsrl,drb_tdc
      env: >-
        antmaze-umaze,antmaze-umaze-diverse,
        antmaze-medium-play,antmaze-medium-diverse,
        antmaze-large-play,antmaze-large-diverse
