# @package _global_
defaults:
  - override /market: worst_of

only_maturity: ${asset.maturity}  # a note is priced over its life, so no market brings it a range of maturities

asset:
  product: reverse_convertible
  n_assets: 3
  moneyness: [0.8, 1.2]  # each spot, over the strike
  min_maturity: ${asset.maturity}
  maturity: 1.0
  strike: 1.0
  period_coupon: null  # on each observation date
  barrier: null  # in the strike's currency
  observation_dates: null  # a count of equally spaced dates, or a list of years
  monitoring_dates: null
  knocked_in: null  # 1 if the barrier has been hit
