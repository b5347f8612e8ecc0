# docs/sweeps.md explains these.
_target_: hydra_plugins.o2o_sweeper.FoldingSweeper
params: null
max_members: auto
devices: null
dry_run: false
