# @package _global_
defaults:
  - override /market: exotic

asset:
  product: no_touch
  n_assets: 1
  moneyness: [0.8, 1.2]  # the spots
  min_maturity: ${asset.maturity}
  maturity: 1.0
  lower_barrier: null  # in the spot's currency
  upper_barrier: null
  cash: null
  rebate: null
  monitoring: null  # discrete or continuous
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
