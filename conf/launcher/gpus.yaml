# @package _global_
# One job on each GPU, with an equal share of the cores.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    devices: all # or a list, such as [cuda:0, cuda:2]
