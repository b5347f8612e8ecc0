# The authors'.
reward_scale: 100.0
batch_size: 256
offline:
  actor_lr: 3.0e-4
  critic_lr: 5.0e-5
  discount: 0.999
  exploration_noise: 0.03
