# Cloning reads no reward, but an online method that follows it does.
reward_shift: -1.0
