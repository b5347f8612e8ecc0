# @package algo
# Cal-QL, with CQL's settings: docs/cql.md.
defaults:
  - cql
  - _self_
  - optional /suite/cal_ql@_here_: ${suite}

pair: { offline: cal_ql }
offline:
  _target_: o2o.agents.CalQL
  sparse: false
