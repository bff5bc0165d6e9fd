"""Reference rows and small problems that many tests use."""

import copy
import json
from dataclasses import dataclass, fields
from pathlib import Path

import pytest
import QuantLib as ql
import torch
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

import pricing_nn as pn
import pricing_nn.cli.train  # registers the configs' resolver
from pricing_nn.cli.config import build_recipe
from pricing_nn.contracts import PAYOFFS, products
from pricing_nn.pricer.classical import checked_trades, trade_batch

ROOT = Path(__file__).parent.parent
ROWS = [json.loads(line) for line in (ROOT / "tests/data/reference_prices.jsonl").read_text().splitlines()]


def rows(keep):
    return [pytest.param(row, id=row["id"]) for row in ROWS if keep(row)]


def is_european(row):
    return row["product"] in PAYOFFS and not PAYOFFS[row["product"]].path_dependent


def trade_of(row):
    """The arguments of `pn.classical_price`."""
    payoff, style = products()[row["product"]]
    terms = {name: row[name] for name in ("exercise_dates", *(f.name for f in fields(payoff))) if name in row}
    contract = pn.Contract.named(payoff, style, terms)
    spot, vol, dividend = (row[k][0] if len(row[k]) == 1 else row[k] for k in ("spot", "vol", "dividend"))
    return contract, pn.GBM(vol, row["rate"], dividend, row["corr"]), spot, row["maturity"]


def trades_of(contract, market, spot, maturity):
    """What the engines read. A payoff stands for its European contract."""
    if isinstance(contract, pn.Payoff):
        contract = pn.Contract(contract)
    return next(checked_trades(contract, market, trade_batch(contract, market, spot, maturity)))[1]


def basis_point(row):
    spread = row["product"].startswith("spread")
    return 1e-4 * (
        abs(row["strike"]) if row.get("strike") and not spread else sum(row["spot"]) / len(row["spot"])
    )


def quantlib_process(spot, vol, rate, dividend):
    today, days = ql.Settings.instance().evaluationDate, ql.Actual365Fixed()
    curves = [ql.YieldTermStructureHandle(ql.FlatForward(today, level, days)) for level in (dividend, rate)]
    surface = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol, days))
    return ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, surface)


def quantlib_american(sign, spot, years, vol, rate, dividend):
    today = ql.Settings.instance().evaluationDate
    option = ql.VanillaOption(
        ql.PlainVanillaPayoff(sign, 1.0), ql.AmericanExercise(today, today + round(365 * years))
    )
    option.setPricingEngine(ql.QdFpAmericanEngine(quantlib_process(spot, vol, rate, dividend)))
    return option.NPV()


@dataclass(frozen=True)
class CEV(pn.Diffusion):
    scale: float = pn.number(pn.Kind(low=0, advice="It is 0 or more."), 0.3)
    power: float = pn.number(pn.Kind(low=0, high=1, advice="It lies from 0 to 1."), 0.5)
    rate: float = 0.03

    def drift(self, t, x):
        return self.rate[:, None] * x

    def diffusion(self, t, x):
        return (self.scale[:, None] * x ** self.power[:, None])[..., None]


@dataclass(frozen=True)
class OwnHeston(pn.Diffusion):
    variance: float
    rate: float = 0.03
    states = ("variance",)

    def drift(self, t, x):
        spot, variance = x.unbind(-1)
        return torch.stack([self.rate * spot, 1.5 * (0.05 - variance)], -1)

    def diffusion(self, t, x):
        spot, vol = x[..., 0], x[..., 1].relu().sqrt()
        loadings = x.new_tensor([[1, 0], [-0.7, 0.51**0.5]])
        return torch.stack([spot * vol, 0.6 * vol], -1)[..., None] * loadings


CALL = pn.Problem(pn.Contract(pn.Call()), pn.GBM(vol=0.3, rate=0.03), spot=pn.Range(0, 5))
EXCHANGE = pn.Problem(pn.Contract(pn.Exchange()), pn.GBM(vol=pn.Range(0.1, 0.5), corr=0.6, rate=0.05))
RANGES = pn.GBM(pn.Range(0.1, 0.6), pn.Range(-0.01, 0.08), pn.Range(0, 0.06), pn.Range(0, 0.85))
HESTON_RANGES = pn.Heston(
    variance=pn.Range(0.01, 0.25),
    mean_variance=pn.Range(0.02, 0.16),
    reversion=pn.Range(0.5, 5),
    vol_of_vol=pn.Range(0.1, 1.3),
    spot_vol_corr=pn.Range(-0.9, 0),
    rate=pn.Range(0, 0.08),
    dividend=pn.Range(0, 0.05),
)


def recipe_for(*overrides):
    with initialize_config_module("pricing_nn.conf", version_base="1.3"):
        return build_recipe(OmegaConf.to_container(compose("config", list(overrides)), resolve=True))


def ranged(payoff, n_assets):
    contract = payoff if isinstance(payoff, pn.Contract) else pn.Contract(payoff)
    return pn.Problem(contract, RANGES, maturity=pn.Range(0, 3), n_assets=n_assets)


def untrained(form, problem):
    """A small surrogate with seeded weights."""
    torch.manual_seed(0)
    return form(problem, {"width": 6, "depth": 2, "activation": "swish"})


def with_evidence(pricer, **changes):
    return pn.Pricer(pricer.surrogate, copy.deepcopy(pricer.evidence) | changes, pricer.origin)


def quick_fit(problem, model="pinn", steps=20, **options):
    """A small network on few points."""
    options["network"] = {"width": 10, "depth": 2} | options.get("network", {})
    options["optimizer"] = {"batch_size": 400} | options.get("optimizer", {})
    return pn.fit(problem, model, max_steps=steps, **{"test_points": 64, "progress": False} | options)
