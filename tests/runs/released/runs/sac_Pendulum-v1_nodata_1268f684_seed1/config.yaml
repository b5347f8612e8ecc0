algo:
  name: sac
  offline: null
  online:
    _target_: o2o.agents.SAC
    hidden:
    - 4
    critics: 2
    layer_norm: false
    actor_lr: 0.0003
    critic_lr: 0.0003
    discount: 0.99
    tau: 0.005
    init: torch
    target_critics: 2
    actor_value: min
    actor_every: 1
    temperature: 1.0
    temperature_lr: 0.0003
    temperature_gradient: log_alpha
    entropy_per_dim: -1.0
  sampler: null
  normalize: false
  reward_scale: 1.0
  updates_per_step: 2
ablation: none
env:
  name: Pendulum-v1
  id: Pendulum-v1
  kwargs: {}
  max_episode_steps: 5
  min_return: -80.0
  max_return: 0.0
  action_low: null
  action_high: null
  obs_dim: null
  act_dim: null
data:
  source: none
  path: null
  id: null
  rows: null
seed: 1
offline:
  steps: 0
online:
  steps: 16
  warmup: 3
  buffer_size: 1000000
batch_size: 8
eval:
  every: 8
  offline_every: 16
  episodes: 1
log:
  every: 8
checkpoint:
  every: 50000
device: cpu
tf32: false
capture: false
threads: auto
workers: auto
wandb:
  mode: disabled
  project: o2o
  entity: null
  tags: []
out: runs
