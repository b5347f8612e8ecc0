"""Film the replicas' ant on its way to a task's goal, and draw the picture in docs/antmaze.md.

MUJOCO_GL=egl python -m experiments.replicas.ant_video Medium ant.gif docs/figures/antmaze.png
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image

from o2o.data.replica import steering
from o2o.data.replica.behaviour import Behaviour

STEPS_PER_FRAME = 5
PIXELS = 320


def film(maze: str) -> list[np.ndarray]:
    ant = Behaviour.load(Path(steering.__file__).with_name("policies") / "ant.safetensors")
    task_id = f"o2o.envs:o2o/AntMaze-{maze}-D4RL-v0"
    with gymnasium.make(task_id, render_mode="rgb_array", width=PIXELS, height=PIXELS) as env:
        obs, _ = env.reset(seed=0)
        aims = steering.waypoints(env.unwrapped.maze, env.unwrapped.goal)
        frames, steps, solved, out_of_time = [env.render()], 0, False, False
        while not (solved or out_of_time):
            obs, _, solved, out_of_time, _ = env.step(steering.steer(ant, obs, aims))
            steps += 1
            if steps % STEPS_PER_FRAME == 0 or solved:
                frames.append(env.render())
    print(f"{'Solved' if solved else 'Not solved'} after {steps} steps.")
    return frames


if __name__ == "__main__":
    frames = film(sys.argv[1])
    first, *others = map(Image.fromarray, frames)
    first.save(sys.argv[2], save_all=True, append_images=others, duration=100, loop=0)
    Image.fromarray(np.hstack([frames[i] for i in np.linspace(0, len(frames) - 1, 4, dtype=int)])).save(
        sys.argv[3]
    )
