defaults:
  - offline: awac
  - online: awac
