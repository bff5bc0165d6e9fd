# @package _global_
# The rainbow paper's PINN grid. Its ReLU trials are refused: they have no second derivative.
defaults:
  - override /model: pinn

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
      network.activation: relu,tanh,swish,sine,sigmoid
      optimizer.name: rmsprop,sgd,adam
      optimizer.weight_decay: 1e-4,5e-4,1e-5
      optimizer.steps: 2000,4000
