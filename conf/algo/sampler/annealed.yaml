# A share of dataset rows that cools, beside online rows that are mostly recent: docs/drb-tdc-plus.md.
_target_: o2o.replay.Annealed
offline_share: 0.5
cooling: 0.9999
recency: 1.5
