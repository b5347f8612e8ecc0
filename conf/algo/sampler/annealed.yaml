# A share of dataset rows that cools: docs/drb-tdc-plus.md.
_target_: o2o.replay.Annealed
offline_share: 0.5
cooling: 0.9999
