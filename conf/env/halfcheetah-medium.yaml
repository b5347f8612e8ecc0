defaults:
  - /task/halfcheetah@_here_
  - _self_

name: halfcheetah-medium
