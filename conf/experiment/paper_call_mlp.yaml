# @package _global_
# The rainbow paper's supervised recipe for the call option. docs/papers.md has its results.
defaults:
  - override /asset: call
  - override /model: mlp
  - override /optimizer: adam

asset:
  moneyness: [0.1, 2.5]
  min_maturity: 0.0

model:
  form: plain
  n_labels: 1000000
  holdout: 0.02

network:
  depth: 3
  width: 30
  activation: relu

optimizer:  # the paper leaves the rate and the batch to scikit-learn's defaults
  lr: 0.001
  schedule: constant
  batch_size: 200
  weight_decay: 2.5e-7  # scikit-learn's alpha of 5e-5, over the batch
  steps: 60000  # 12 epochs: scikit-learn stops after 10 that gain less than 1e-4
  check_every: 500
