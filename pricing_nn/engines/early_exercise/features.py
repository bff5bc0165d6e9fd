"""The few numbers about many assets on which the value of holding an option mostly depends."""

from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Extreme, Linear
from pricing_nn.engines.early_exercise.pathwise import claim_and_exposure
from pricing_nn.normal import cdf, pdf
from pricing_nn.problem import Trades

_MOST_NAMED = 8  # up to this many assets, each spot is a feature of its own
_RANKS = 8  # of the leading assets, how many count as rivals
_HEDGED_RANKS = 4


class Features(NamedTuple):
    """Of k states of one trade, free of the unit of money."""

    moneyness: Tensor  # (k,): the payoff, continued below 0 where its shape says how
    others: Tensor  # (k, m)
    portfolios: Tensor  # (k, h, d): the money in each asset, for each portfolio that may hedge the option


def _of_basket(trade: Trades, shape: Linear, spot: Tensor) -> Features:
    """The basket's own yield and volatility change with its mix."""
    market = trade.gbm
    weights = trade.rows(shape.weights, trade.n_assets)
    amounts = shape.sign * weights * spot / trade.level()
    size = amounts.abs().sum(1, True).clamp(min=1e-100)
    mix = amounts / size
    covariances = mix @ market.covariance()[0]
    vol = (covariances * mix).sum(1, True).relu().sqrt()
    others = [vol, mix @ market.dividend.T, mix.abs() @ market.vol.T]
    if weights.min() < 0 < weights.max():
        others.append(size.log())
    if trade.n_assets <= _MOST_NAMED:
        others.append(mix[:, 1:])
    moneyness = amounts.sum(1) - shape.sign * shape.strike / trade.level()
    return Features(moneyness, torch.cat(others, 1), amounts[:, None])


def _of_rainbow(trade: Trades, spot: Tensor, horizons: tuple[float, float]) -> Features:
    """Holding on is worth most when a rival is close: each counts as an option to exchange the leader for it."""
    market, shape, side = trade.gbm, trade.payoff.shape(), trade.payoff.leader()
    best, order = spot.topk(min(trade.n_assets, _RANKS), largest=side > 0)
    leader, rivals = order[:, :1], order[:, 1:]
    logs = best.clamp(min=1e-100).log()
    dividends = market.dividend[0][order]
    vols = market.ratio_variances()[0].sqrt()[leader, rivals]
    others = [dividends[:, :1], market.vol[0][leader]]
    for years in horizons:
        width = (vols * years**0.5).clamp(min=1e-9)
        forwards = logs - dividends * years
        lag = side * (forwards[:, :1] - forwards[:, 1:]) / width
        exchanges = width * (pdf(lag) - lag * cdf(-lag))  # Bachelier's formula
        others += [exchanges[:, :1], exchanges[:, 1:].sum(1, True)]
    others.append((logs[:, :1] - logs[:, 1:3]).abs().clamp(max=2))
    if isinstance(shape, Extreme):
        moneyness = shape.sign * (best[:, 0] - shape.strike)
    else:
        moneyness = trade.payoff(spot[:, None])[:, 0]
    hedged = order[:, :_HEDGED_RANKS, None]
    portfolios = spot.new_zeros(len(spot), hedged.shape[1], trade.n_assets)
    portfolios.scatter_(2, hedged, best[:, :_HEDGED_RANKS, None] / trade.level())
    return Features(moneyness / trade.level(), torch.cat(others, 1), portfolios)


def _of_any_payoff(trade: Trades, spot: Tensor) -> Features:
    claim, exposure = (x[:, 0] / trade.level() for x in claim_and_exposure(trade, spot[:, None]))
    relative = spot / trade.level()
    logs = relative.clamp(min=1e-100).log()
    others = [logs.mean(1, True), logs.amax(1, True), logs.amin(1, True)]
    if trade.n_assets <= _MOST_NAMED:
        others.append(logs[:, 1:])
    return Features(claim, torch.cat(others, 1), torch.stack([exposure, relative / trade.n_assets], 1))


def features(trade: Trades, spot: Tensor, horizons: tuple[float, float]) -> Features:
    """At spots (k, d). `horizons` are the years to the next date and to maturity."""
    shape = trade.payoff.shape()
    if isinstance(shape, Linear):
        return _of_basket(trade, shape, spot)
    if trade.payoff.leader():
        return _of_rainbow(trade, spot, horizons)
    return _of_any_payoff(trade, spot)
