# @package _global_
# The rainbow paper's PINN for the exchange option, with corrected boundaries. docs/papers.md has its results.
defaults:
  - override /asset: exchange
  - override /model: pinn
  - override /optimizer: adam_lbfgs

model:
  form: plain
  derivatives: forward
  terminal_share: 0.05
  boundary_share: 0.1

network:
  depth: 5
  width: 40
  activation: sine
  precision: 32

optimizer:
  steps: 4000
  lr: 0.001  # the paper gives no rate for this option
  schedule: constant
  weight_decay: 1e-4
  batch_size: 20000
  resample_every: 0
  then:
    steps: 400  # the paper runs until convergence, for five hours
    batch_size: ${..batch_size}
    weight_decay: 0.0  # its final loss is far below what the penalty would add
