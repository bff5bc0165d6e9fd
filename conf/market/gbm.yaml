# Each is one number, a list with one entry an asset (a matrix for corr), or a range: {low: 0.1, high: 0.5}.
vol: ${spread:0.2,0.3,${asset.n_assets}}
rate: 0.05
dividend: 0.0
corr: 0.4
