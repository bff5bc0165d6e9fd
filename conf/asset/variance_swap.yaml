# @package _global_
defaults:
  - override /market: exotic

only_maturity: ${asset.maturity}  # its dates are fixed, so no market brings it a range of maturities

asset:
  product: variance_swap
  n_assets: 1
  moneyness: [0.8, 1.2]  # the spot
  min_maturity: ${asset.maturity}
  maturity: 0.25
  strike: 0.2  # a volatility
  fixings: null  # every weekday; or a count of equal periods from today, or a list of years
