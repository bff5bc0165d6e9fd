# Each is one number, or a range: {low: 0.1, high: 0.5}.
dynamics: rough_bergomi
variance: 0.055  # the forward variance, at every date
hurst: 0.07
vol_of_vol: 1.9
spot_vol_corr: -0.9
rate: 0.0
dividend: 0.0
