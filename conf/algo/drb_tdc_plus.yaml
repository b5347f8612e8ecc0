defaults:
  - offline: drb_tdc_plus
  - online: drb_tdc_plus
