# @package _global_
# The rainbow paper's search over units in a layer. Combine it with an experiment.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      network.width: 5,10,20,30,40,50,70,100
