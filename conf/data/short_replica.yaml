# A replica that is rolled out in seconds, for a first look.
source: replica
rows: 100_000
