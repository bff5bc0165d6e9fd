"""The engines for Heston's market."""

from pricing_nn.engines.heston.basket import HestonBasket
from pricing_nn.engines.heston.finite_differences import FiniteDifferences
from pricing_nn.engines.heston.fourier import Fourier

HESTON_ENGINES = (Fourier(), FiniteDifferences(), HestonBasket())
