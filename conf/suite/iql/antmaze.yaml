# IQL's authors' settings for fine-tuning. PEX's authors use the same rewards, expectile and beta.
reward_scale: 1.0
reward_shift: -1.0
offline:
  expectile: 0.9
  beta: 10.0
  actor_decay_steps: null
