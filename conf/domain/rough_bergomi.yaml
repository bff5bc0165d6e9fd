# @package _global_
asset:
  moneyness: [0.2, 5.0]  # of these, a pricer covers the spots within 2.5 standard deviations of the strike
  min_maturity: ${oc.select:only_maturity,0.05}
  maturity: 2.0
