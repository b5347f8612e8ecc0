defaults:
  - offline: cql
  - online: cql
