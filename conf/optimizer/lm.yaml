defaults:
  - default
  - _self_

name: lm
