algo:
  name: drb_tdc_ensemble
  offline:
    _target_: o2o.agents.NStepTD3BC
    hidden:
    - 4
    critics: 5
    layer_norm: true
    actor_lr: 0.0003
    critic_lr: 0.0003
    discount: 0.99
    tau: 0.005
    target_critics: 2
    actor_critics: 5
    actor_every: 2
    target_noise: 0.2
    target_noise_clip: 0.5
    exploration_noise: 0.1
    q_weight: 2.5
    n_step: 3
    evaluate_target: true
  online:
    _target_: o2o.agents.DRBTDCEnsemble
    hidden:
    - 4
    critics: 5
    layer_norm: true
    actor_lr: 0.0003
    critic_lr: 0.0003
    discount: 0.99
    tau: 0.005
    target_critics: 2
    actor_critics: 5
    actor_every: 2
    target_noise: 0.2
    target_noise_clip: 0.5
    exploration_noise: 0.1
    q_weight: 2.5
    alpha: 1.0
    f_start: 1.0
    f_decay: 0.0001
    scale_energy: false
    n_step: 3
    critic_only: 0
    candidates: 1
    optimism: 0.0
    evaluate_target: true
  sampler:
    _target_: o2o.data.samplers.DRB
    cooling: 0.99998
    p_off: algorithm1
  normalize: true
  reward_scale: 1.0
  updates_per_step: 2
ablation: none
env:
  name: tiny-v0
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
  source: minari
  path: null
  id: tiny-v0
  rows: null
seed: 1
offline:
  steps: 16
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
