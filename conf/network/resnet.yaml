defaults:
  - default
  - _self_

name: resnet
