# The whole batch comes from the dataset with probability p_off, else from the online rows.
_target_: o2o.replay.Coin
p_off: 0.5
