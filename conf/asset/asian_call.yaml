# @package _global_
defaults:
  - override /market: exotic

asset:
  product: asian_call
  n_assets: 1
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
  average: null  # arithmetic or geometric
  fixings: null  # a count of equally spaced dates, or a list of years
