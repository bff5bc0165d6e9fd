"""One trade's changes in price under many scenarios, each the mean of its differences along common paths."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.prices import PRECISION, patience, settled_layout
from pricing_nn.engines.common_paths.tally import SIGMAS, Tally, estimate_of
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.sampled import rare_payment
from pricing_nn.markets import LocalVol
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

_USUAL_SCENARIOS = 500
_USUAL_PATHS = 2**18  # for so many. They fall as the root of the scenarios, so the work grows as that root.
_USUAL_STEPS = 96  # assets x steps: a trade with more takes fewer paths
_FIRST_PATHS = 2**14
_STEPS_BP = 4.0  # the error of a price that the steps must suit, at the usual tolerance
_HALVED_SCENARIOS = 4  # those on which the steps' bias is measured


class Repricing:
    """For one trade that has `n_scenarios` in all. Those of different `key` have independent noise."""

    def __init__(self, trade: Trades, effort: Effort, key: int, n_scenarios: int) -> None:
        self.trade = trade
        self.effort = effort
        self.key = key
        self.coarse = settled_layout(trade, effort, _STEPS_BP * effort.greek_tolerance)
        self.is_halved = isinstance(trade.market, LocalVol)  # a lognormal's closes are exact at any step
        size = trade.n_assets * self.coarse.n_steps * (1 + self.is_halved)
        paths = _USUAL_PATHS * math.sqrt(_USUAL_SCENARIOS / n_scenarios) * min(1, _USUAL_STEPS / size)
        self.most_paths = min(effort.max_paths, max(_FIRST_PATHS, patience(effort) * paths))

    @torch.no_grad()
    def changes(self, shocked: Sequence[Trades]) -> Estimate:
        """For each row of these batches. A batch has one maturity, and may be the trade on a later day."""
        layouts: dict[float, Layout] = {self.trade.maturity.item(): self.coarse}
        for batch in shocked:
            if (maturity := batch.maturity[0].item()) not in layouts:
                layouts[maturity] = Layout.of(batch[:1], like=self.coarse)
        used = {maturity: own.halved() if self.is_halved else own for maturity, own in layouts.items()}
        variants = [(batch, used[batch.maturity[0].item()]) for batch in (self.trade, *shocked)]
        tally = Tally(variants, self.effort.seed, self.key, relative=True)

        basis_point = self.trade.basis_point()
        rare = rare_payment(self.trade, self.trade.payoff.is_continuous())
        aim = self.effort.tolerance * basis_point
        rows = torch.arange(1, len(tally.walks), device=aim.device)
        while len(rows) and tally.n_paths < self.most_paths:
            tally.extend(min(self.most_paths, max(_FIRST_PATHS, 2 * tally.n_paths)), rows.tolist())
            change = estimate_of(tally.means())
            stderr = change.stderr.maximum(rare / tally.paths_by_row())
            rows = rows[stderr[rows] > aim]

        value = change.value[1:]
        bias = PRECISION * 1e4 * basis_point
        if not self.coarse.is_exact:
            bias = bias + self._step_bias(tally, value.abs(), layouts)
        return Estimate(value, stderr[1:] + bias / SIGMAS, change.dof, tally.n_paths)

    def _step_bias(self, tally: Tally, sizes: Tensor, layouts: dict[float, Layout]) -> Tensor:
        """It is measured for the largest changes, and the others take the same share of theirs.

        On a later day the steps fall elsewhere, however small the change. So the least of those is measured too.
        """
        trades = [walk.trade for walk in tally.walks[1:]]
        is_later = torch.cat([trade.maturity for trade in trades]) != self.trade.maturity
        largest = sizes.argsort(descending=True)[:_HALVED_SCENARIOS].tolist()
        least_later = [int(sizes.where(is_later, torch.inf).argmin())] if is_later.any() else []
        measured = sorted({*largest, *least_later})
        chosen = [self.trade, *(trades[row] for row in measured)]
        variants = [(trade, layouts[trade.maturity.item()]) for trade in chosen]
        halving = Tally(variants, self.effort.seed, self.key, gaps=True, relative=True)
        halving.extend(tally.n_paths)
        gaps = torch.zeros_like(sizes)
        gaps[measured] = halving.gaps()[1:].mean(1).abs()
        share = gaps[largest].sum() / sizes[largest].sum().clamp(min=1e-300)
        bias = gaps.maximum(share * sizes + is_later * gaps[least_later].sum())
        return bias if self.is_halved else 2 * bias  # for a scheme of order 1 or more
