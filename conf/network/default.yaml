name: null  # the model's own kind: mlp or resnet
width: null
activation: null  # relu, tanh, sigmoid, swish or sine
# mlp only
depth: null  # hidden layers
precision: null  # 32 or 64 bits, in training
# resnet only
blocks: null
batch_norm: null
dropout: null
