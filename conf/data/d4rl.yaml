source: d4rl
