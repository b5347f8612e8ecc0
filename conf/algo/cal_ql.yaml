defaults:
  - offline: cal_ql
  - online: cal_ql
