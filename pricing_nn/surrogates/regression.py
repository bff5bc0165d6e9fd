"""The surrogate that reads simulated paths: a regression of the payoff, and a martingale control."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Path
from pricing_nn.contracts.dates import MAX_DATES
from pricing_nn.contracts.path import log
from pricing_nn.networks import MAX_NETWORK_SIZE, ResNet, build_network
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count
from pricing_nn.simulation import replicates
from pricing_nn.surrogates.path_state import Assets, PathState, Steps, assets_first, stack
from pricing_nn.surrogates.surrogate import Surrogate, payment_size
from pricing_nn.surrogates.walk import Walk, network_grid, walk


def range_features(problem: Problem, trades: Trades) -> list[Tensor]:
    """The ranges other than the spots, each (n, 1) and from -1 to 1."""
    columns = problem.range_columns(trades)
    return [(2 * (column - span.middle) / (span.high - span.low))[:, None] for span, column in columns]


class RegressionSurrogate(Surrogate):
    """Under GBM. The control is the martingale sum of weights(features) . moves over the steps.

    `settings` has the ResNet's arguments, and:

    steps: equal steps that are simulated besides the contract's dates
    lookback: how many of the latest spots the regression sees
    observe: the one step after which the regression looks, from spots alone; 0 is every step
    control: whether there is a martingale control
    """

    form = "regression"
    tolerance = 10.0  # its instant price is a preview of the simulated one

    def __init__(
        self, problem: Problem, settings: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        super().__init__(problem, settings)
        if settings["steps"] is not None:
            check_count("model.steps", settings["steps"], high=MAX_DATES)
        trades = sample(problem, 2, stream(0, "calibration"))
        self.grid = network_grid(problem, trades, settings["steps"])
        check_count("model.lookback", settings["lookback"], high=self.grid.n_steps)
        check_count("model.observe", settings["observe"], low=0, high=self.grid.n_steps - 1)
        self.unit = problem.money_unit
        self.payment = payment_size(problem)
        self.shares_vol = "vol" in problem.fixed and problem.ends("vol")[0] == problem.ends("vol")[1]

        path, steps = self.read(trades, self._still(trades))
        n_inputs = self._inputs(trades, path, steps, torch.tensor([0])).shape[-1]
        layout = {k: v for k, v in settings.items() if k not in ("steps", "lookback", "observe", "control")}
        self.network = build_network(ResNet, n_inputs, 1, layout, most_weights)
        self.control = None
        if settings["control"]:
            self.control = build_network(ResNet, len(steps.features), len(steps.moves), layout, most_weights)

    @property
    def row_size(self) -> int:
        return self.grid.n_steps * (3 * self.problem.n_assets + 4) * (256 if self.settings["observe"] else 1)

    def _still(self, trades: Trades) -> Walk:
        """One path without noise, from which today's features are read."""
        return walk(trades, self.grid, trades.spot.new_zeros(trades.n_assets, 1, self.grid.n_steps))

    def _path_state(self, trades: Trades, path: Path, walked: Walk) -> PathState:
        vol = trades.gbm.vol.T[:, None, :, None].clamp(min=1e-3)
        vol = vol[:1] if self.shares_vol else vol
        assets = Assets(assets_first(path.spot[:, :, :-1]), assets_first(walked.shocks), vol, vol)
        return PathState(trades, path, assets, trades.gbm.corr, self.unit)

    def read(self, trades: Trades, walked: Walk) -> tuple[Path, Steps]:
        """The path as the payoff sees it, and as the networks do."""
        path = walked.path(trades, self.grid)
        state = self._path_state(trades, path, walked)
        features = state.features() + range_features(self.problem, trades)
        return path, Steps(features, state.moves(), state.exposure())

    def simulate(self, trades: Trades, normals: Tensor) -> tuple[Path, Steps]:
        """`normals` are (drivers, paths, steps of `grid.fine`), or (n, ...) likewise if each trade has its own."""
        return self.read(trades, walk(trades, self.grid, normals))

    def _inputs(self, trades: Trades, path: Path, steps: Steps, dates: Tensor) -> Tensor:
        """What the regression sees on the given columns of the grid, (paths, n, dates, k)."""
        window = (dates[:, None] - torch.arange(self.settings["lookback"], device=dates.device)).clamp(min=0)
        spots = 3 * log(path.spot[:, :, window] / self.unit).clamp(-3, 3).flatten(3)
        shape = (*path.spot.shape[:2], self.grid.n_steps)
        features = range_features(self.problem, trades) if self.settings["observe"] else steps.features
        return torch.cat([spots, *(column.expand(shape)[:, :, dates, None] for column in features)], 3)

    def regress(self, trades: Trades, path: Path, steps: Steps, dates: Tensor) -> Tensor:
        """The expected discounted payoff given the path up to each of `dates`, (paths, n, dates)."""
        inputs = self._inputs(trades, path, steps, dates)
        return self.payment * self.network(inputs.flatten(0, 2)).view(inputs.shape[:3])

    def increments(self, path: Path, steps: Steps) -> Tensor:
        """The martingale's steps, (paths, n, steps). Their mean is zero whatever the weights."""
        assert self.control is not None
        shape = path.spot[:, :, 1:, 0].shape
        weights = self.control(stack(steps.features, shape).flatten(1).T).T.unflatten(1, shape)
        total = self.payment * (weights * stack(steps.moves, shape)).sum(0)
        return total if steps.exposure is None else total * steps.exposure

    def less_control(self, trades: Trades, walked: Walk) -> Tensor:
        """(paths, n): the discounted payoff less the martingale."""
        path, steps = self.read(trades, walked)
        return trades.discounted_payoff(path) - self.increments(path, steps).sum(2)

    def controlled_payoff(self, trades: Trades, normals: Tensor) -> Tensor:
        """Likewise, from the normals of `simulate`."""
        return self.less_control(trades, walk(trades, self.grid, normals))

    def forward(self, trades: Trades) -> Tensor:
        """The regression on today's state or, if it looks later, its mean over a fixed set of paths."""
        observe = self.settings["observe"]
        if observe:
            normals = replicates("sobol", trades.n_assets, self.grid, trades.spot, 0, 1)[0].draw(256)
            path, steps = self.simulate(trades, normals)
        else:
            path, steps = self.read(trades, self._still(trades))
        date = torch.tensor([observe], device=trades.spot.device)
        return self.regress(trades, path, steps, date).mean((0, 2)).to(trades.spot)
