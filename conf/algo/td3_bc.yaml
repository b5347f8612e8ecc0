defaults:
  - offline: td3_bc
  - online: td3_bc
