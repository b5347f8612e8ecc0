# What an ablation changes is under `ablations` in the algorithm's file.
eq5: true
