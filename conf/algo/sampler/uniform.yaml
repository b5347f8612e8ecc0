# The dataset and the online rows as one buffer.
_target_: o2o.replay.Uniform
