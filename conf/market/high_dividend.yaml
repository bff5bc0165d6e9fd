vol: 0.2
rate: 0.05
dividend: 0.1
corr: 0.0
