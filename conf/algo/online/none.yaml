# @package algo
# No fine-tuning: the run ends with its pretraining.
defaults:
  - /algo/sampler@_global_.algo.sampler: null
  - _self_

name: ${.pair.offline}
pair: { online: none }
