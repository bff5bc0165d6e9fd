# @package _global_
defaults:
  - override /market: vanilla

asset:
  product: call
  n_assets: 1
  moneyness: [0.0, 5.0]  # each spot, over the strike
  min_maturity: 0.0
  maturity: 1.0
  strike: 1.0
