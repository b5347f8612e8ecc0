defaults:
  - /task/antmaze@_here_
  - _self_

name: antmaze-medium-play
id: o2o.envs:o2o/AntMaze-Medium-D4RL-v0
