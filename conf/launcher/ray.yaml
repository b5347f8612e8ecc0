# @package _global_
# A private Ray on this machine. hydra.launcher.ray.init.address=auto joins a cluster instead.
# Each job has one core. For a GPU as well, add device=cuda hydra.launcher.ray.remote.num_gpus=1.
defaults:
  - override /hydra/launcher: ray

device: cpu
hydra:
  mode: MULTIRUN
  launcher:
    ray:
      init:
        address: local
        include_dashboard: false
        object_store_memory: null # the launcher's own default is refused by a running cluster
      remote:
        num_cpus: 1
        num_gpus: 0
