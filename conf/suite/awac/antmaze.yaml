# CORL's.
reward_shift: -1.0
offline:
  temperature: 0.1
