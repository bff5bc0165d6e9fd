# Each is one number, a list with one entry an asset (a matrix for corr), or a range: {low: 0.1, high: 0.5}.
dynamics: heston
variance: 0.03  # today's volatility, squared
mean_variance: 0.05
reversion: 1.5
vol_of_vol: 0.6
spot_vol_corr: -0.7
rate: 0.03
dividend: 0.0
corr: 0.5
