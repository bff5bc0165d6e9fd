name: null  # the model's own choice
steps: null
lr: null
schedule: null  # constant, cosine, cooldown, ramps or cyclical
batch_size: null
resample_every: null  # steps between fresh batches; 0 keeps the first
check_every: null  # steps between validations
patience: null  # validations without a new best that end the run
weight_decay: null
l1: null
then: null  # the next stage, with these same keys
