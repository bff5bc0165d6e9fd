# One network for every rough Bergomi market in these ranges.
dynamics: rough_bergomi
variance: {low: 0.01, high: 0.16}
hurst: {low: 0.03, high: 0.3}
vol_of_vol: {low: 0.5, high: 3.0}
spot_vol_corr: {low: -0.95, high: -0.1}
rate: 0.0  # as for options on a forward. Ranges of these two cost no accuracy
dividend: 0.0
