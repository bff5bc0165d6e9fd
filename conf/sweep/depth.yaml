# @package _global_
# The rainbow paper's search over hidden layers. Combine it with an experiment.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      network.depth: 1,2,3,4,5,6,7,8
