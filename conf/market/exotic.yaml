vol: 0.2
rate: 0.05
dividend: 0.0
corr: 0.0
