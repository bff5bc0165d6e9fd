# @package _global_
defaults:
  - override /market: exotic

only_maturity: ${asset.maturity}  # its dates are fixed, so no market brings it a range of maturities

asset:
  product: forward_start_call
  n_assets: 1
  moneyness: [0.8, 1.2]  # the spots
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike_moneyness: null  # the strike, over the spot at the start
  start: null  # in years
