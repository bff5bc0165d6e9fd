"""The engines for one asset under Heston."""

from pricing_nn.engines.heston.finite_differences import FiniteDifferences
from pricing_nn.engines.heston.fourier import Fourier

HESTON_ENGINES = (Fourier(), FiniteDifferences())
