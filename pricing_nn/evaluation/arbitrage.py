"""How often a pricer breaks the laws that every price obeys. No check here reads a reference price."""

import torch
from torch import Tensor

from pricing_nn.contracts import Jump, Linear
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.markets import GBM
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.bounds import has_exact_forwards, is_convex
from pricing_nn.problem import Trades

# What each rate counts, as reports explain it. A product has only those checks that it can fail.
CHECKS = {
    "bounds": "the network's own output more than 0.01 bp outside the no-arbitrage bounds, to which its price is held",
    "monotonicity": "a delta of the wrong sign, by more than 1e-4",
    "convexity": "a direction in which a 10% move loses more than 0.01 bp to negative gamma",
    "parity": "put-call parity missed by more than 1 bp, with the opposite option from the pricer's own mirrored trade",
}


def price_violations(pricer: Pricer, trades: Trades) -> dict[str, float]:
    broken = {}
    lower, upper = pricer.price_bounds(trades)
    if lower.isfinite().any() or upper.isfinite().any():
        raw = in_chunks(pricer.unbounded_value, trades, pricer.surrogate.row_size)
        broken["bounds"] = (lower - raw).maximum(raw - upper) > 0.01 * trades.basis_point()
    if len(gaps := parity_gaps(pricer, trades)):
        broken["parity"] = gaps.abs() > 1
    return _rates(broken)


def parity_gaps(pricer: Pricer, trades: Trades) -> Tensor:
    """In bp: the option less its opposite less the forward, for the trades whose opposite the pricer can give.

    Let V(L, S) be an option on a long leg L against a short leg S, both as forwards. If each is one asset or
    the strike, L / S is lognormal, and the opposite option is V(S, L) = (L / S) V(S^2 / L, S). That is
    put-call symmetry. It needs GBM, and the mirrored trade must be in the domain.
    """
    shape = trades.payoff.shape()
    is_lognormal = type(trades.market) is GBM and pricer.follows_its_market
    if not isinstance(shape, Linear) or trades.contract.traits or not is_lognormal:
        return trades.spot.new_zeros(0)
    held = trades.rows(shape.weights, trades.n_assets) * trades.forward()
    terms = torch.cat([held, -trades.rows(shape.strike)[:, None]], 1)
    long = terms.relu().sum(1)
    short = (-terms).relu().sum(1)
    lognormal = ((held > 0).sum(1) == 1) & ((terms != 0).sum(1) == 2) & (short > 0)
    ratio = torch.where(lognormal, long / short, 1.0)
    mirrored = trades.with_values(spot=torch.where(held > 0, trades.spot / ratio[:, None] ** 2, trades.spot))
    rows = lognormal & pricer.domain.covers(mirrored) if lognormal.any() else lognormal
    if not rows.any():
        return trades.spot.new_zeros(0)
    own, opposite = (
        in_chunks(pricer.value, part[rows], pricer.surrogate.row_size) for part in (trades, mirrored)
    )
    forward = shape.sign * trades.discount() * (long - short)
    return (own - ratio[rows] * opposite - forward[rows]) / trades.basis_point()[rows]


def greek_violations(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, float]:
    """Prices keep the payoff's slope and convexity where the spots grow at a known rate."""
    if not has_exact_forwards(trades):
        return {}
    shape = trades.payoff.shape()
    broken = {}
    if shape is not None and not (isinstance(shape, Jump) and shape.cash is None and shape.sign < 0):
        signs = trades.rows(shape.weights, trades.n_assets).sign() if isinstance(shape, Linear) else 1
        broken["monotonicity"] = (shape.sign * signs * greeks["delta"]).amin(1) < -1e-4
    if is_convex(trades) and "gamma" in greeks:
        move = 0.1 * trades.spot
        gain = move[:, :, None] * greeks["gamma"] * move[:, None, :] / 2
        least = torch.linalg.eigvalsh(gain.nan_to_num())[:, 0]
        broken["convexity"] = least < -0.01 * trades.basis_point()
    return _rates(broken)


def _rates(broken: dict[str, Tensor]) -> dict[str, float]:
    return {name: rows.double().mean().item() for name, rows in broken.items()}
