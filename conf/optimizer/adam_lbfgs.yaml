defaults:
  - adam
  - _self_

then:
  name: lbfgs
  steps: null
  batch_size: null
  resample_every: null
  check_every: null
  patience: null
