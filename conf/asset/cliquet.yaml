# @package _global_
defaults:
  - override /market: exotic

asset:
  product: cliquet
  n_assets: 1
  moneyness: [0.8, 1.2]  # the spot
  min_maturity: ${asset.maturity}
  maturity: 1.0
  reset_dates: null  # a count of equal periods from today, or a list of years of which the first is the start
  local_floor: -0.04  # null is no limit
  local_cap: 0.04
  global_floor: 0.0
  global_cap: null
