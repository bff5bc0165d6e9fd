defaults:
  - default
  - _self_

name: adam
