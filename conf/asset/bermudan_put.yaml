# @package _global_
defaults:
  - override /market: early

asset:
  product: put
  exercise: bermudan
  exercise_dates: 50
  n_assets: 1
  moneyness: [0.5, 1.5]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
