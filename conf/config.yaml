# A null asks for the default, which may depend on the problem. docs/config.md has them all.
defaults:
  - _self_
  - market: gbm
  - asset: exchange
  - network: default
  - optimizer: default
  - trainer: default
  - model: pinn
  - optional domain: ${market}  # a market of ranges brings its own spots and maturities
  - experiment: null
  - sweep: null
  - override hydra/job_logging: stdout

asset:  # the asset's own file adds the rest
  exercise: european  # or bermudan, or american
  exercise_dates: null  # of a Bermudan: a count of equally spaced dates, or a list of years

losses: null  # extra terms, by import path
seed: 0
resume: null  # an earlier run's folder, in which that run continues

hydra:
  job:
    name: train
  output_subdir: null  # run.json has the config
  job_logging:
    version: 1
    root:
      level: WARNING
    disable_existing_loggers: false
  run:
    dir: outputs/${oc.env:PRICING_NN_LAUNCH}
  sweep:
    dir: multirun/${oc.env:PRICING_NN_LAUNCH}
  callbacks:
    sweep:
      _target_: pricing_nn.cli.train.Sweep
  help:
    header: Trains a pricer, as in "model=pinn asset=exchange seed=1". Add -m to sweep lists of values.
