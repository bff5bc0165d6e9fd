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
  barrier: null  # over the strike
  barrier_type: null  # down_out, down_in, up_out or up_in
  rebate: null  # over the strike
  monitoring: null  # discrete or continuous
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
