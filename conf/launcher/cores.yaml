# @package _global_
# One job on each core. With fewer jobs (hydra.launcher.n_jobs), each gets an equal share of the cores.
defaults:
  - override /hydra/launcher: joblib

device: cpu
hydra:
  mode: MULTIRUN
