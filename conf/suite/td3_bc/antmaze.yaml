# CORL's. DRB-TDC pretrains with TD3+BC, and its authors have no settings for AntMaze.
reward_shift: -1.0
