id: o2o.envs:o2o/HalfCheetah-D4RL-v0
kwargs: {}
max_episode_steps: null
obs_dim: 17
act_dim: 6
# D4RL's reference returns (d4rl/infos.py).
min_return: -280.178953
max_return: 12135.0
