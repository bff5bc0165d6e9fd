# @package _global_
defaults:
  - override /market: exotic

asset:
  product: floating_lookback_call
  n_assets: 1
  moneyness: [0.8, 1.2]  # on any scale
  min_maturity: ${asset.maturity}
  maturity: 1.0
  monitoring_dates: null  # a count of equally spaced dates, or a list of years
