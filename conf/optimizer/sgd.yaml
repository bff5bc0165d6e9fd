defaults:
  - default
  - _self_

name: sgd
