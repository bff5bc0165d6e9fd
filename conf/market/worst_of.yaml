vol: 0.25
rate: 0.03
dividend: 0.0
corr: 0.5
