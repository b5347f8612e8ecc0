defaults:
  - offline: none
  - online: sac
