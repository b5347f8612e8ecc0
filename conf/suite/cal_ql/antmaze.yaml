# The other settings are CQL's.
offline:
  sparse: true
