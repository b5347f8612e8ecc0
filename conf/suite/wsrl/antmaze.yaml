# Cal-QL, with the rewards, critics and gap of CQL's file. The multiplier alone weights the penalty.
offline:
  _target_: o2o.agents.CalQL
  sparse: true
  spread: free
  penalty_weight: 1.0
  multiplier: 1.0
  multiplier_form: softplus
