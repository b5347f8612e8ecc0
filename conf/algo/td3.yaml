defaults:
  - offline: none
  - online: td3
