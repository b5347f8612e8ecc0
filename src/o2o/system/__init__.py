"""The terminal, files, signals and the resources of the machine."""
