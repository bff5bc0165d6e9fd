name: mlp
form: null  # smoothed builds the payoff in; plain is the classical network
n_labels: null
holdout: null  # the share of the labels that validates
label_tolerance: null  # bp
