# One network for every market in these ranges.
vol: {low: 0.1, high: 0.6}
rate: {low: -0.01, high: 0.08}
dividend: {low: 0.0, high: 0.06}
corr: {low: 0.0, high: 0.85}  # any such matrix with no eigenvalue below 0.1
relative_weights: {low: 0.5, high: 1.5}  # over the number of assets, for a basket that gives none
