# @package _global_
defaults:
  - override /market: pair

asset:
  product: exchange
  n_assets: 2
  moneyness: [0.0, 5.0]  # each spot, on any common scale
  min_maturity: 0.0
  maturity: 1.0
  quantities: 1.0
