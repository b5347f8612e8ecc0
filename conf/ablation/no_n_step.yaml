# What an ablation changes is under `ablations` in the algorithm's file.
no_n_step: true
