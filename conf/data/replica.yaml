source: replica
rows: null # as many as the D4RL dataset has
