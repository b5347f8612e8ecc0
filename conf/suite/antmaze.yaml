# @package _global_
# What all algorithms share on AntMaze. Each one's own settings are in its folder beside this file.
algo:
  suite: antmaze
eval:
  episodes: 100
