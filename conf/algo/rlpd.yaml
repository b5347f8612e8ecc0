defaults:
  - offline: none
  - online: rlpd
