name: pinn
form: null  # smoothed builds the payoff in; plain is the classical network
derivatives: null  # autograd or forward
pde_weight: null
# Only the plain form has these losses.
terminal_weight: null
boundary_weight: null
terminal_share: null
boundary_share: null
