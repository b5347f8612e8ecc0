defaults:
  - offline: iql
  - online: pex
