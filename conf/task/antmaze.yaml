defaults:
  - override /suite@_global_.suite: antmaze # the package is spelled out, since this file lands under `env`
  - _self_

kwargs: {}
max_episode_steps: null
obs_dim: 29
act_dim: 8
# An episode earns 1 or nothing, so the score is the success rate in percent.
min_return: 0.0
max_return: 1.0
