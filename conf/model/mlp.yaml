name: mlp
form: null  # smoothed builds the payoff in; plain is the classical network
labels: null  # engine, sobol, payoffs, or the path of a file of prices
n_labels: null
holdout: null  # the share of the labels that validates; of a file, as many again judge the run
label_tolerance: null  # bp
derivative_weight: null  # for payoffs
