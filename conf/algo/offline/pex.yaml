# PEX pretrains with IQL, so the two share their pretraining.
defaults:
  - iql
