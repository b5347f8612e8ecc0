# The whole batch comes from the dataset with probability p_off, else from the online rows.
_target_: o2o.data.samplers.Coin
p_off: 0.5
