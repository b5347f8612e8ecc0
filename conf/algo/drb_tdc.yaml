defaults:
  - offline: td3_bc
  - online: drb_tdc
