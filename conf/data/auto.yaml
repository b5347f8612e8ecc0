# The real D4RL file or, with a notice, the replica where the file cannot be had.
source: auto
