defaults:
  - offline: bc
  - online: none
