defaults:
  - offline: rebrac
  - online: rebrac
