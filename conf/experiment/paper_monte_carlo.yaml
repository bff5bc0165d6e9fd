# @package _global_
# The recipe of the Monte Carlo regression paper. docs/papers.md says which of its claims hold.
defaults:
  - override /asset: call
  - override /market: exotic
  - override /model: resnet
  - override /optimizer: adam

asset:
  strike: 100.0
  moneyness: [0.9999, 1.0001]

model:
  control: false
  steps: 100
  lookback: 10
  observe: 10
  n_paths: 100000
  holdout: 0.2

network:
  width: 256
  blocks: 3
  activation: relu
  batch_norm: true
  dropout: 0.2  # the paper gives neither this, nor the penalties, nor the rate

optimizer:
  batch_size: 32
  steps: 125000  # 50 epochs of 2,500 batches
  check_every: 2500
  patience: 10
  lr: 0.001
  schedule: cyclical
  l1: 1e-7
  weight_decay: 1e-7

path_reduction:  # its evaluation contract
  spot: 120.0
  strike: 110.0
  rate: 0.03
  vol: 0.25
