"""The engines for American and Bermudan options."""

from pricing_nn.engines.early_exercise.lattice import Lattice
from pricing_nn.engines.early_exercise.least_squares import LeastSquares

EARLY_EXERCISE_ENGINES = (Lattice(), LeastSquares())  # best first
