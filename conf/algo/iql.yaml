defaults:
  - offline: iql
  - online: iql
