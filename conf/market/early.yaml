vol: 0.2
rate: 0.06
dividend: 0.03
corr: 0.0
