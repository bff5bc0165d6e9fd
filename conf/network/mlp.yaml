name: mlp
width: null
depth: null  # hidden layers
activation: null  # relu, tanh, sigmoid, swish or sine
precision: null  # 32 or 64 bits, in training
