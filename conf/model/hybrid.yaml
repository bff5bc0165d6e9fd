defaults:
  - mlp
  - pinn
  - _self_

name: hybrid
label_weight: null
