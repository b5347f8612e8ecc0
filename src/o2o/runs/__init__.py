"""What a run leaves behind: its folder, its checkpoints, its logs and the pretraining cache."""
