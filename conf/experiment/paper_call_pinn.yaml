# @package _global_
# The rainbow paper's PINN for the call option, with corrected boundaries. docs/papers.md has its results.
defaults:
  - override /asset: call
  - override /model: pinn
  - override /optimizer: adam_lbfgs

model:
  form: plain
  derivatives: forward
  terminal_share: 0.2
  boundary_share: 0.1

network:
  depth: 5
  width: 50
  activation: tanh
  precision: 32

optimizer:
  steps: 3000
  lr: 1e-5
  schedule: constant
  weight_decay: 1e-5
  batch_size: 2500  # the paper gives no count for the call
  resample_every: 0
  then:
    steps: 2000  # the paper runs until convergence
    batch_size: ${..batch_size}
    weight_decay: 0.0  # its final loss is far below what the penalty would add
