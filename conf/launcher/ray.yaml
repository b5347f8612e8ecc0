# @package _global_
# A private Ray on this machine. hydra.launcher.ray.init.address=auto joins a cluster instead.
defaults:
  - override /hydra/launcher: ray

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
