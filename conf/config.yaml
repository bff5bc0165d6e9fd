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

# In place of asset and market: one trade of a book, on every day of the rest of its life.
book: null  # a CSV or .xlsx file
trade: null  # the row's id
market_data: null  # today's folder or workbook
date: null  # today, such as 2026-03-02
dynamics: null  # gbm or local_vol, if the row names none
repair_corr: null  # true takes the nearest valid correlations
keep: null  # columns that look like terms but are only notes
spans:  # how far the market may move, up and down
  vol_change: null
  rate_change: null
  dividend_change: null
  spot_change: null  # against a smile that stays fixed in strike

start_from: null  # short for model.start_from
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
