# @package _global_
defaults:
  - override /market: exotic

asset:
  product: double_barrier_call
  n_assets: 1
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
  lower_barrier: null  # in the strike's currency
  upper_barrier: null
  barrier_type: null  # knock_out or knock_in
  rebate: null  # in the strike's currency
  monitoring: null  # discrete or continuous
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
