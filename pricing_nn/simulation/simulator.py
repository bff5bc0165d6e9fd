"""The public simulator."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.contracts.dates import as_dates
from pricing_nn.errors import InvalidInput
from pricing_nn.kernels import repeated
from pricing_nn.markets import Market, check_market
from pricing_nn.markets.trial import try_market
from pricing_nn.parameters import MAX_ASSETS, as_tensor, kinds_of, parameters_of
from pricing_nn.problem.problem import check_asset_terms
from pricing_nn.settings import check_count
from pricing_nn.simulation.averaging import MAX_PATHS, average, chunk_paths, path_cost
from pricing_nn.simulation.noise import Noise, replicates
from pricing_nn.values import Estimate

MAX_STORED = 2**30  # numbers that `paths` returns at once


class Simulator:
    """Paths of one market from `spot`, observed at `times` in years.

    Paths are (paths, dates, d) and begin with today's spot, whether or not `times` lists 0. `sampling` is
    "pseudo", "antithetic", "sobol" (a Brownian bridge) or "sobol_pca". The same seed gives the same paths.

    GBM's are exact, under curves and quantos too. Any other market takes at least `steps_a_year` steps a year
    between the dates: by default 24, 32 under rough Bergomi, and 12 for GBM with cash dividends. Their bias is not
    in `expectation`'s error: double the steps to see it, or use `classical_price`, which counts it.

    >>> paths = Simulator(GBM(vol=0.2, rate=0.03), spot=100, times=[0.5, 1.0]).paths(1000)
    """

    def __init__(
        self,
        market: Market,
        spot: Any,
        times: Any,
        sampling: str = "pseudo",
        seed: int = 0,
        dtype: torch.dtype = torch.float64,
        device: torch.device | str = "cpu",
        steps_a_year: int | None = None,
    ) -> None:
        check_market(market)
        kinds = kinds_of(type(market))
        dates = as_dates("times", torch.atleast_1d(as_tensor("times", times)))
        assert isinstance(dates, tuple)
        kinds.check("maturity", torch.tensor(dates))
        if dates[-1] == 0:
            raise InvalidInput("times has only today. Add a later date.")
        if dtype not in (torch.float32, torch.float64):
            raise InvalidInput(f"dtype is {dtype}. Give torch.float32 or torch.float64.")
        if torch.device(device).type == "cuda" and not torch.cuda.is_available():
            raise InvalidInput(f"device is {device}, but there is no CUDA device. Use the CPU.")
        check_count("seed", seed, low=0)
        if steps_a_year is not None:
            check_count("steps_a_year", steps_a_year, high=10_000)
        given = {
            name: as_tensor(name, value) for name, value in ({"spot": spot} | parameters_of(market)).items()
        }
        counts = [value.shape[-1] if value.ndim else 1 for value in given.values()]
        self.n_assets = max(*counts, *map(len, market.asset_terms().values()))
        check_asset_terms(market, self.n_assets)
        check_count("the number of assets", self.n_assets, high=MAX_ASSETS)
        values = {
            name: kinds.with_asset_axes(name, value, self.n_assets)[None] for name, value in given.items()
        }
        for name, value in values.items():
            if value.ndim != 1 + kinds[name].asset_axes:
                raise InvalidInput(
                    f"{name} has shape {tuple(value.shape[1:])}. A simulator takes one market."
                )
            kinds.check(name, value)
        self.spot = values.pop("spot").to(device, dtype)
        self.grid = Grid.of({"times": dates}, dates[-1]).stepped(
            market.steps_a_year if steps_a_year is None else steps_a_year
        )
        self.sampling, self.seed = sampling, seed
        if self.grid.n_steps != len(dates) - (dates[0] == 0):
            raise InvalidInput("times has two dates within 1e-7 of the last one's size. Remove one.")
        self.times = dates[-1] * self.grid.times(values["rate"].to(device))
        self.market = replace(market, **{name: value.to(device, dtype) for name, value in values.items()})
        self._fine_times = (dates[-1] * self.grid.fine.times(self.times))[None].to(dtype)
        try_market(self.market, self.spot, self.times[-1:])
        self._noises(1)  # refuses an unknown or impossible sampling now

    def _noises(self, *count: int) -> list[Noise]:
        return replicates(
            self.sampling, self.market.n_drivers(self.spot), self.grid, self.spot, self.seed, *count
        )

    def _path_cost(self) -> float:
        """Twice as many stepped paths fit in float32, and each step's Python is then shared among more."""
        halved = self.market.steps_a_year and self.spot.dtype == torch.float32
        return path_cost(self.market) / 2 if halved else path_cost(self.market)

    def from_normals(self, normals: Tensor) -> Tensor:
        """(drivers, paths, substeps) -> (paths, dates, d)."""
        x = self.market.simulate(self.spot, self._fine_times, normals, self.grid.fine_columns)
        return x[:, 0, :, : self.n_assets]

    def chunks(self, n_paths: int) -> Iterator[Tensor]:
        """The paths a few at a time, in bounded memory. Antithetic chunks mirror their own first half."""
        check_count("n_paths", n_paths, high=2**30 if self.sampling.startswith("sobol") else MAX_PATHS)
        (noise,) = self._noises(1)
        size = chunk_paths(noise, self._path_cost())
        counts = (min(size, n_paths - start) for start in repeated(range(0, n_paths, size)))
        return (self.from_normals(noise.draw(n + n % 2 * noise.paired))[:n] for n in counts)

    def paths(self, n_paths: int) -> Tensor:
        """(n_paths, dates, d), all at once."""
        chunks, shape = self.chunks(n_paths), (len(self.times), self.n_assets)
        if n_paths * shape[0] * shape[1] > MAX_STORED:
            raise InvalidInput(
                f"{n_paths:,} paths are too many to hold at once. Use chunks() or expectation()."
            )
        paths, start = self.spot.new_empty(n_paths, *shape), 0
        for chunk in chunks:
            paths[start : start + len(chunk)], start = chunk, start + len(chunk)
        return paths

    def expectation(self, function: Callable[[Tensor], Tensor], n_paths: int) -> Estimate:
        """The mean of `function`, which maps a chunk of paths to (paths,). Sums are in float64."""
        check_count("n_paths", n_paths, low=4, high=MAX_PATHS)

        def integrand(_: Tensor, normals: Tensor) -> Tensor:
            values = function(self.from_normals(normals))
            if values.shape != normals.shape[1:2]:
                raise InvalidInput(
                    f"The function gave shape {tuple(values.shape)}. Return one number a path."
                )
            return values[:, None]

        estimate = average(integrand, self._noises(), self.spot[:, 0], n_paths, n_paths, self._path_cost())
        return estimate.map(Tensor.item)
