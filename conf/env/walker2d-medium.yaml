defaults:
  - /task/walker2d@_here_
  - _self_

name: walker2d-medium
