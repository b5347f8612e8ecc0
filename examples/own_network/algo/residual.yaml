# python -m o2o.run --config-dir examples/own_network algo=residual
defaults: [td3_bc, _self_, override sampler: null]

name: residual
offline: { _target_: residual.ResidualTD3BC, blocks: 1 }
online: { _target_: residual.ResidualTD3BC }
sampler: { _target_: residual.Recent, offline_share: 0.25, window: 10_000 }
