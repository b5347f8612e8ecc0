defaults:
  - /task/antmaze@_here_
  - _self_

name: antmaze-umaze-diverse
id: o2o.envs:o2o/AntMaze-Umaze-D4RL-v0
