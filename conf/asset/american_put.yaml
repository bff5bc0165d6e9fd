# @package _global_
defaults:
  - override /market: early

asset:
  product: put
  exercise: american
  n_assets: 1
  moneyness: [0.5, 1.5]  # each spot, over the strike
  min_maturity: 0.0
  maturity: 1.0
  strike: 1.0
