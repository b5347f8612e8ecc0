defaults:
  - offline: td7
  - online: td7
