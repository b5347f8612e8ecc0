defaults:
  - /task/antmaze@_here_
  - _self_

name: antmaze-medium-diverse
id: o2o.envs:o2o/AntMaze-Medium-D4RL-v0
