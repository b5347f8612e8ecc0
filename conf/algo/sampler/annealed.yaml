# The dataset's share of each batch decays over the online phase. See docs/algorithms/drb-tdc-plus.md.
_target_: o2o.replay.Annealed
offline_share: 0.5
cooling: 0.9999
final_share: 0.0
