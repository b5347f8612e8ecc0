defaults:
  - offline: drb_tdc_ensemble
  - online: drb_tdc_ensemble
