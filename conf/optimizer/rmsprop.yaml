defaults:
  - default
  - _self_

name: rmsprop
