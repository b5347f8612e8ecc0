defaults:
  - /task/hopper@_here_
  - _self_

name: hopper-medium-expert
