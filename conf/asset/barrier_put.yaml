# @package _global_
defaults:
  - override /market: exotic

asset:
  product: barrier_put
  n_assets: 1
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
  barrier: null  # in the strike's currency
  barrier_type: null  # down_out, down_in, up_out or up_in
  rebate: null  # in the strike's currency
  monitoring: null  # discrete or continuous
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
