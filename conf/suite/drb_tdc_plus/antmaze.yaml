# Our adaptation: r − 1, times the method's reward_scale of 0.1.
reward_shift: -0.1
