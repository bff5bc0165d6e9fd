# @package _global_
defaults:
  - override /market: gbm

asset:
  product: spread_call
  n_assets: 2
  moneyness: [0.5, 1.5]  # each spot, over the mean spot
  min_maturity: 0.0
  maturity: 1.0
  strike: {low: -0.3, high: 0.3}  # over the mean spot
