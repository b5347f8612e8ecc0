"""Simulators. Importing this package registers D4RL's three tasks with Gymnasium."""

import gymnasium

for _task in ("HalfCheetah", "Hopper", "Walker2d"):
    gymnasium.register(f"o2o/{_task}-D4RL-v0", entry_point=f"o2o.envs.d4rl:{_task}", max_episode_steps=1000)
