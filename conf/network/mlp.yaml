defaults:
  - default
  - _self_

name: mlp
