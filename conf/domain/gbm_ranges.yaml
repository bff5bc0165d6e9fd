# @package _global_
asset:
  moneyness: [0.5, 1.5]
  min_maturity: ${oc.select:only_maturity,0.0}
  maturity: 3.0
