# @package _global_
# The rainbow paper's supervised grid. Its penalties are scikit-learn's alpha over its batch of 200.
defaults:
  - override /model: mlp

model:
  form: plain

optimizer:  # each optimiser keeps its own rate and batches
  lr: null
  schedule: null
  batch_size: null
  resample_every: null
  check_every: null
  patience: null
  then: null

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      network.activation: sigmoid,relu,tanh
      optimizer.name: lbfgs,sgd,adam
      optimizer.weight_decay: 5e-7,2.5e-6,5e-8
      optimizer.steps: 1000,2000,4000
