# Our adaptation: the rewards that it has from scratch too.
reward_shift: -1.0
