defaults:
  - offline: none
  - online: ddpg
