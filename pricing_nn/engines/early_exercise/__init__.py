"""The engines for American and Bermudan options."""

from pricing_nn.engines.early_exercise.expired import Expired
from pricing_nn.engines.early_exercise.integral_equation import IntegralEquation
from pricing_nn.engines.early_exercise.lattice import Lattice
from pricing_nn.engines.early_exercise.least_squares import LeastSquares, SteppedLeastSquares

# Best first.
EARLY_EXERCISE_ENGINES = (Expired(), IntegralEquation(), Lattice(), LeastSquares(), SteppedLeastSquares())
