# @package _global_
defaults:
  - override /market: worst_of

asset:
  product: worst_of_barrier_put
  n_assets: 3
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
  barrier: null  # in the strike's currency
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
