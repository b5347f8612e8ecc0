# CQL and Cal-QL, as Cal-QL's authors run both.
normalize: false
reward_scale: 10.0
reward_shift: -5.0
offline:
  hidden: [256, 256]
  critic_hidden: [256, 256, 256, 256]
  actor_lr: 1.0e-4
  backup_actions: 10
  penalty_weight: 5.0
  target_gap: 0.8
