"""The engines that average over simulated spots."""

from pricing_nn.engines.monte_carlo.engines import ConditionalMonteCarlo, MonteCarlo, Sobol
from pricing_nn.engines.monte_carlo.stepped import SteppedMonteCarlo

__all__ = ["ConditionalMonteCarlo", "MonteCarlo", "Sobol", "SteppedMonteCarlo"]
