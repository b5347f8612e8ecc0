id: o2o.envs:o2o/Walker2d-D4RL-v0
kwargs: {}
max_episode_steps: null
obs_dim: 17
act_dim: 6
# D4RL's reference returns (d4rl/infos.py).
min_return: 1.629008
max_return: 4592.3
