# @package _global_
# One SLURM job with one GPU for each group. A job that is pre-empted or out of time is requeued, and resumes.
defaults:
  - override /hydra/launcher: submitit_slurm

device: cuda
hydra:
  mode: MULTIRUN
  launcher:
    submitit_folder: ${out}/.slurm/%j
    gpus_per_node: 1
    cpus_per_task: 8
    mem_gb: 32
    timeout_min: 240
    signal_delay_s: 120 # the time to checkpoint in
    max_num_timeout: 20
