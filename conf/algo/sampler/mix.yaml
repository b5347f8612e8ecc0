# A fixed share of every batch comes from the dataset.
_target_: o2o.replay.Mix
offline_share: 0.5
