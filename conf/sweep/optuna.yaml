# @package _global_
# A guided search over the network of model=mlp or model=pinn. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: 2
    max_failure_rate: 1.0  # a trial that fails does not end the search
    sampler:
      seed: 0  # so that a sweep that is started again asks for the trials that it has
    params:
      network.width: range(8, 32)
      network.depth: range(1, 4)
      network.activation: choice(tanh, swish, sine, sigmoid)
