# @package _global_
defaults:
  - override /market: high_dividend

asset:
  product: max_call
  exercise: bermudan
  exercise_dates: 9
  n_assets: 2
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 3.0
  strike: 1.0
