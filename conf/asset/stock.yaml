# @package _global_
asset:
  product: stock
  n_assets: 1
  moneyness: [0.5, 1.5]  # the spots
  min_maturity: 0.0
  maturity: 1.0
