defaults:
  - /task/antmaze@_here_
  - _self_

name: antmaze-large-diverse
id: o2o.envs:o2o/AntMaze-Large-D4RL-v0
