defaults:
  - default
  - _self_

name: lbfgs
