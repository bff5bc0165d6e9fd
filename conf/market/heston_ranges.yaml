# One network for every Heston market in these ranges.
dynamics: heston
variance: {low: 0.01, high: 0.25}
mean_variance: {low: 0.02, high: 0.16}
reversion: {low: 0.5, high: 5.0}
vol_of_vol: {low: 0.1, high: 1.3}
spot_vol_corr: {low: -0.9, high: 0.0}
rate: {low: 0.0, high: 0.08}
dividend: {low: 0.0, high: 0.05}
corr: {low: 0.0, high: 0.85}  # any such matrix with no eigenvalue below 0.1
relative_weights: {low: 0.5, high: 1.5}  # over the number of assets, for a basket that gives none
