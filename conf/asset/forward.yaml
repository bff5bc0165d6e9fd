# @package _global_
asset:
  product: forward
  n_assets: 1
  moneyness: [0.5, 1.5]  # each spot, over the strike
  min_maturity: 0.0
  maturity: 1.0
  strike: 1.0
