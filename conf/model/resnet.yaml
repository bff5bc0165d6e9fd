# @package _global_
model:
  name: resnet
  control: null  # false leaves out the martingale control
  steps: null  # equal steps, besides the contract's dates
  lookback: null  # how many of the latest spots the regression sees
  observe: null  # regress only after this step, on spots alone
  n_paths: null  # train on a fixed set of paths instead of fresh ones
  holdout: null  # the share of that set that validates

asset:
  moneyness: [0.8, 1.2]
  min_maturity: ${asset.maturity}
