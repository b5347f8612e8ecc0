# RLPD's authors' rewards, for every method that has no pretraining.
reward_shift: -1.0
