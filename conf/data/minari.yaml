# @package _global_
# A Minari dataset brings its own environment, so no D4RL task's settings are left in `env`.
defaults:
  - override /env: custom

data:
  source: minari
  id: null
