"""What an exported file says of itself, as JSON in its description."""

import json

import torch

from pricing_nn.pricer.export.graph import Graph
from pricing_nn.pricer.labelled_domain import LabelledDomain
from pricing_nn.pricer.slices import slices
from pricing_nn.problem import Domain
from pricing_nn.problem.live.domain import LiveDomain

_YEARLY = "a decimal a year, continuously compounded"
_VARIANCE = "a volatility squared"
_UNITS = {
    "maturity": "years left",
    "elapsed": "years since the issue",
    "vol": "a decimal: 0.2 is 20%",
    "rate": _YEARLY,
    "dividend": _YEARLY,
    "corr": "a matrix of correlations",
    "variance": _VARIANCE,
    "mean_variance": _VARIANCE,
    "reversion": "a rate a year",
    "vol_change": "added to the Black volatilities: 0.01 is a point",
    "rate_change": "added to the zero rates: 0.01 is a point",
    "dividend_change": "added to the yields: 0.01 is a point",
    "spot_change": "the first day's relative move against the surface; 0 on a simulated path",
    "coupon": "a share of the notional a year",
    "period_coupon": "a share of the notional a period",
    "missed_coupons": "a count, before the day",
    "knocked_in": "1 if the barrier was hit before the day, and otherwise 0",
}


def description(graph: Graph) -> str:
    """Each input has a `unit`, the ends `low` and `high` of its entries, and a `usual` value for one row."""
    domain = graph.pricer.domain
    usual = graph.inputs(_usual_trade(domain))
    inputs = {}
    for name, (word, value) in zip(graph.names, usual.items()):
        low, high = _ends(domain, name)
        if value.ndim == 1:
            value = value.clamp(low, high)  # the first day may miss its end by rounding
        inputs[word] = {"unit": _unit(domain, word), "low": low, "high": high, "usual": value[0].tolist()}
    errors = graph.pricer.evidence.get("metrics")
    return json.dumps({"domain": domain.describe(), "inputs": inputs, "errors": errors})


def _usual_trade(domain: Domain) -> dict[str, torch.Tensor]:
    """The middle of the domain, or a live trade's first day."""
    booking = domain.problem.booking if isinstance(domain, LiveDomain) else None
    [middle] = slices(domain, "spot", 0, {})
    values = domain.problem.fixed | middle.held
    return values | {"spot": torch.tensor([booking.spots], dtype=torch.float64)} if booking else values


def _ends(domain: Domain, name: str) -> tuple[float, float]:
    if isinstance(domain, LiveDomain) and name == "maturity":
        return domain.elapsed.low, domain.elapsed.high
    if isinstance(domain, LabelledDomain) and name in domain.stretches:
        return domain.stretches[name][0][0], domain.stretches[name][-1][1]
    return domain.problem.ends(name)


def _unit(domain: Domain, word: str) -> str:
    if isinstance(domain, LiveDomain) and word == "elapsed":
        return domain.elapsed_unit
    if not domain.kinds[word].money:
        return _UNITS.get(word, "a plain number")
    if isinstance(domain, LiveDomain):
        booking = domain.problem.booking
        has_fixings = booking and set(booking.fixings) != {1.0}
        return "a fraction of the initial fixing" if has_fixings else "money, as in the trade's terms"
    return (
        "money"
        if domain.degree is None
        else "money, in any unit that all amounts share: the range scales with it"
    )
