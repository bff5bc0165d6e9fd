vol: 0.3
rate: 0.03
dividend: 0.0
corr: 0.0
