name: mlp
form: null  # smoothed builds the payoff in; live covers every day of a trade with events; plain is the classical network
n_paths: null  # of the live form's labels, in all
start_from: null  # a live pricer of the same trade, whose weights this run begins with
labels: null  # engine, sobol, payoffs, or the path of a file of prices
n_labels: null
holdout: null  # the share of the labels that validates; of a file, as many again judge the run
label_tolerance: null  # bp
derivative_weight: null  # for payoffs
