"""Greeks by central differences on common paths, which see jumps and kinks.

Each is taken with a bump h and with 2h. Their gap is three times the first one's bias, so it both corrects
that (Richardson) and shows when h is too wide for the trade, as it is beside a barrier or a call date.
"""

from collections.abc import Collection

import torch
from torch import Tensor

from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades

SPOT_GREEKS = ("delta", "gamma", "gamma_diagonal")
_STEPS = (1.0, -1.0, 2.0, -2.0)  # in bumps
_SHARE = 0.15  # of the width over which the price is smooth
_SHARE_FOR_GAMMA = 0.3  # whose noise is larger, and whose aim is looser
_STEPPED_PATH_COST = 4  # in prices on paths that are already built

Bumps = dict[str, Tensor]  # h for "spot" (d,), and for each other Greek in its own shape


def first_bumps(estimator: Estimator, trade: Trades, names: Collection[str]) -> Bumps:
    d, vol, maturity = trade.n_assets, trade.typical_vol()[0], trade.maturity[0]
    widths = estimator.smooth_widths(trade).clamp(max=0.5)
    widths = torch.where(widths > 0, widths.clamp(min=1e-5), 1e-4)
    share = _SHARE if "delta" in names else _SHARE_FOR_GAMMA
    carry = (_SHARE * vol * maturity.sqrt()).clamp(1e-6, 0.05) / maturity.clamp(min=1e-3)
    first_date = maturity * estimator.grid.fractions[1] if trade.contract.has_listed_dates else maturity
    bumps = {
        "spot": share * widths * trade.spot[0].maximum(1e-4 * trade.level()),
        "vega": (0.05 * vol).clamp(min=1e-6),
        "rho": carry.min(),
        "dividend_rho": carry,
        "theta": torch.minimum(0.05 * maturity, 0.2 * first_date).clamp(min=1e-7),
    }
    if _pays_cash(trade):
        bumps["theta"] = bumps["theta"].minimum(0.2 * _soonest_crossing(estimator, trade)).clamp(min=1e-7)
    for name, field in trade.greek_inputs().items():
        if name not in bumps:
            kind, value = trade.kinds[field], trade.values()[field][0]
            is_correlation = (kind.low, kind.high) == (-1, 1)
            bumps[name] = 0.05 * value.abs().clamp(min=0.5 if is_correlation else 0.01)
    if "corr_delta" in names:
        # A singular matrix has no room to move, and its slopes come out as NaN.
        room = (torch.linalg.eigvalsh(trade.values()["corr"][0])[0] / 3).clamp(max=0.03)
        bumps["corr_delta"] = torch.where(room > 1e-6, room, 0.0).expand(d, d)
    return bumps


def _pays_cash(trade: Trades) -> bool:
    return isinstance(trade.market, Carry) and bool(trade.market.cash_dividends)


def _soonest_crossing(estimator: Estimator, trade: Trades) -> Tensor:
    """The years until an ex-date passes today, or one of a count of dates, which stay equally spaced."""
    assert isinstance(trade.market, Carry)
    fractions = estimator.grid.times(trade.spot)[: 1 if trade.contract.has_listed_dates else -1]
    gaps = trade.market.ex_dates()[0].T - fractions * trade.maturity
    return torch.where(gaps > 1e-6 * trade.maturity, gaps / (1 - fractions), torch.inf).min()


def prices_a_draw(estimator: Estimator, trade: Trades, names: Collection[str]) -> int:
    """About how many prices `differences` costs."""
    d = trade.n_assets
    own = 4 if estimator.follows_one_asset(trade) else 4 * d
    spots = {"delta": own, "gamma_diagonal": own, "gamma": own + 2 * d * (d - 1)}
    entries = [(1, d, d * (d - 1) // 2)[trade.greek_axes()[name]] for name in names if name not in spots]
    # Moving the market means building the paths again, and stepping them is dear.
    stepped = trade.market.steps_a_year > 0
    in_spots = max(spots.get(name, 0) for name in names)
    if stepped and not trade.market.scales_with_spot:
        in_spots *= _STEPPED_PATH_COST
    return 1 + in_spots + len(_STEPS) * (_STEPPED_PATH_COST if stepped else 2) * sum(entries)


def differences(
    estimator: Estimator, trade: Trades, draw: Draw, names: Collection[str], bumps: Bumps
) -> dict[str, Tensor]:
    """Each Greek of one trade as (2, ...): with the bump, and with twice the bump."""
    found = {}
    if set(names) & set(SPOT_GREEKS):
        found = _in_spots(estimator, trade, draw, bumps["spot"], cross="gamma" in names)
    for name in set(names) - set(SPOT_GREEKS):
        found[name] = _in_market(estimator, trade, draw, name, bumps[name])
    return found


def _slopes(prices: Tensor, bump: Tensor) -> Tensor:
    """Prices (4, ...) at `_STEPS` -> (2, ...)."""
    return torch.stack([(prices[0] - prices[1]) / (2 * bump), (prices[2] - prices[3]) / (4 * bump)])


def _bends(prices: Tensor, middle: Tensor) -> Tensor:
    """Likewise the second differences, each as if over one bump."""
    return torch.stack([prices[0] + prices[1] - 2 * middle, (prices[2] + prices[3] - 2 * middle) / 4])


def _in_spots(
    estimator: Estimator, trade: Trades, draw: Draw, bump: Tensor, cross: bool
) -> dict[str, Tensor]:
    d, steps = trade.n_assets, bump.new_tensor(_STEPS)
    centre = trade.with_values(spot=trade.spot.maximum(2 * bump))  # a spot of 0 can only rise
    spots = centre.spot + torch.cat([steps, steps.new_zeros(1)])[:, None] * bump
    *prices, middle = estimator.means_with_each_spot(centre, draw, spots)
    bends = _bends(torch.stack(prices), middle)
    found = {"delta": _slopes(torch.stack(prices), bump), "gamma_diagonal": bends / bump.square()}
    if cross:
        gamma = bends.diag_embed()
        for i in range(d - 1):
            both = torch.eye(d).to(bump)[i + 1 :]
            both[:, i] = 1
            moved = centre.spot + steps[:, None, None] * both * bump
            pairs = estimator.means(centre.with_values(spot=moved.flatten(0, 1)), draw).view(4, -1)
            mixed = (_bends(pairs, middle[0]) - bends[:, i, None] - bends[:, i + 1 :]) / 2
            gamma[:, i, i + 1 :] = gamma[:, i + 1 :, i] = mixed
        found["gamma"] = gamma / bump.outer(bump)
    return found


def _in_market(estimator: Estimator, trade: Trades, draw: Draw, name: str, bump: Tensor) -> Tensor:
    d, steps = trade.n_assets, bump.new_tensor(_STEPS)
    four = trade.with_values(spot=trade.spot.expand(4, d))
    if name == "theta" and _pays_cash(trade) and trade.payoff.path_dependent and trade.maturity > 4 * bump:
        # An ex-date may lie on one of a count of dates, and would pass it if time ran backwards.
        near, here, far, _ = estimator.means(four.aged(bump * bump.new_tensor([1.0, 0.0, 4.0, 0.0])), draw)
        return torch.stack([near - here, (far - here) / 4]) / bump
    if name == "theta":
        room = (2 * bump - trade.maturity).relu()  # a maturity of 0 can only grow
        return _slopes(estimator.means(four.aged(steps * bump - room), draw), bump)

    def slope(direction: Tensor) -> Tensor:
        """In the entries that `direction`, of the bump's shape, marks with 1."""
        size = (bump * direction).max()
        moves = steps.view(4, *[1] * direction.ndim) * size * direction
        if name == "vega" and trade.market.has_vol():  # a volatility of 0 can only grow
            moved = four.with_vol_shifted(moves + (2 * size * direction - trade.typical_vol()).relu())
            return _slopes(estimator.means(moved, draw), size)
        field = trade.greek_inputs()[name]
        kind, value = trade.kinds[field], trade.values()[field]
        too_low, too_high = (value + moves < kind.low).any(), (value + moves > kind.high).any()
        if name == "corr_delta" or not (too_low or too_high):
            return _slopes(estimator.means(four.with_values(**{field: value + moves}), draw), size)
        # Beside a limit the differences are one-sided. Over h and 4h, their gap is again three times the bias.
        inward = size if too_low else -size
        moves = bump.new_tensor([1.0, 0.0, 4.0, 0.0]).view(4, *[1] * direction.ndim) * inward * direction
        near, here, far, _ = estimator.means(four.with_values(**{field: value + moves}), draw)
        return torch.stack([near - here, (far - here) / 4]) / inward

    eye = torch.eye(d).to(bump)
    if bump.ndim == 0:
        return slope(torch.ones_like(bump))
    if bump.ndim == 1:
        return torch.stack([slope(unit) for unit in eye], 1)
    slopes = bump.new_zeros(2, d, d)
    for i, j in torch.triu_indices(d, d, 1).T.tolist():
        slopes[:, i, j] = slopes[:, j, i] = slope(eye[i].outer(eye[j]) + eye[j].outer(eye[i]))
    return slopes
