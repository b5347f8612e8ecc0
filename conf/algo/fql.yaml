defaults:
  - offline: fql
  - online: fql
