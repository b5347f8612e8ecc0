"""Simulators. Importing this package registers D4RL's tasks with Gymnasium."""

import gymnasium

from o2o.envs.mazes import MAZES

for _task in ("HalfCheetah", "Hopper", "Walker2d"):
    gymnasium.register(f"o2o/{_task}-D4RL-v0", entry_point=f"o2o.envs.d4rl:{_task}", max_episode_steps=1000)
for _name, _maze in MAZES.items():
    gymnasium.register(
        f"o2o/AntMaze-{_name}-D4RL-v0",
        entry_point="o2o.envs.antmaze:AntMaze",
        max_episode_steps=_maze.time_limit,
        kwargs={"maze": _name},
    )
