defaults:
  - default
  - _self_

name: soap
