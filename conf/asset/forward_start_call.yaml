# @package _global_
defaults:
  - override /market: exotic

asset:
  product: forward_start_call
  n_assets: 1
  moneyness: [0.8, 1.2]  # the spots
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike_moneyness: null  # the strike, over the spot at the start
  start: null  # in years
