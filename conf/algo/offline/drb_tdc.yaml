# DRB-TDC pretrains with TD3+BC, so the two share their pretraining.
defaults:
  - td3_bc
