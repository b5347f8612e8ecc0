"""A multirun: its runs, their folding into groups, and the jobs that Hydra's launchers execute."""
