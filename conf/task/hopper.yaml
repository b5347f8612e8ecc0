id: o2o.envs:o2o/Hopper-D4RL-v0
kwargs: {}
max_episode_steps: null
obs_dim: 11
act_dim: 3
# D4RL's reference returns (d4rl/infos.py).
min_return: -20.272305
max_return: 3234.3
