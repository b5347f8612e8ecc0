# The authors'.
reward_shift: -1.0
offline:
  distill_weight: ${oc.select:'algo.by_dataset.${env.name}',10.0}
  normalize_q: false
  target_value: mean

by_dataset: # distill_weight
  antmaze-large-play: 3.0
  antmaze-large-diverse: 3.0
