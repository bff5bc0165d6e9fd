"""Contract, market and ranges: batches of trades, the domain and sampling."""

from pricing_nn.problem.batch import Batch
from pricing_nn.problem.domain import Domain
from pricing_nn.problem.problem import Problem
from pricing_nn.problem.sampling import sample, stream
from pricing_nn.problem.trades import Trades

__all__ = ["Batch", "Domain", "Problem", "Trades", "sample", "stream"]
