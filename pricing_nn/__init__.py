"""Option pricing with neural networks. See README.md."""

from importlib import import_module
from typing import Any

from pricing_nn.errors import BadPricerFile, InvalidInput, OutOfDomain, PricingError, Unsupported
from pricing_nn.values import Estimate, Greeks, Parameter, Range

# Imported on first use: torch takes a second and Lightning three, which `--help` and pricing need not pay.
_LAZY = {
    "contracts": ["American", "Bermudan", "Contract", "Dates", "European", "Path", "PathPayoff", "Payoff", "Running"],
    "contracts.asian": ["AsianCall", "AsianPut", "AsianStrikeCall", "AsianStrikePut"],
    "contracts.barrier": ["BarrierCall", "BarrierPut"],
    "contracts.corridor": ["DoubleBarrierCall", "DoubleBarrierPut", "DoubleNoTouch", "NoTouch", "OneTouch"],
    "contracts.digital": ["AssetOrNothingCall", "AssetOrNothingPut", "CashOrNothingCall", "CashOrNothingPut"],
    "contracts.european": [
        "BasketCall", "BasketPut", "Call", "Exchange", "MaxCall", "MaxPut", "MinCall", "MinPut", "Put",
        "SpreadCall", "SpreadPut",
    ],
    "contracts.forward_start": ["ForwardStartCall", "ForwardStartPut"],
    "contracts.hedges": ["Forward", "Stock"],
    "contracts.lookback": [
        "FixedLookbackCall", "FixedLookbackPut", "FloatingLookbackCall", "FloatingLookbackPut",
    ],
    "contracts.periodic": ["Cliquet", "VarianceSwap"],
    "contracts.stepwise": ["Stepwise"],
    "contracts.worst_of": ["Autocallable", "Phoenix", "ReverseConvertible", "WorstOfBarrierPut"],
    "simulation": ["Simulator"],
    "books.market_data": ["MarketData"],
    "books.bulk.workers": ["Workers"],
    "books.live.problem": ["live_problem"],
    "books.pricing": ["price_book", "solve"],
    "calibration.pipeline": ["calibrate"],
    "risks.pipeline": ["risk"],
    "exposures.pipeline": ["exposure"],
    "markets": [
        "GBM", "Curve", "Diffusion", "Dividends", "Heston", "LocalVol", "Market", "Quanto", "RoughBergomi", "Surface",
    ],
    "parameters": ["Kind", "number"],
    "problem": ["Problem"],
    "pricer": ["Pricer", "classical_greeks", "classical_price"],
    "pricer.heston": ["heston_price"],
    "pricer.implied_vol": ["implied_vol"],
    "pricer.outcomes": ["note_outcomes"],
    "training": ["fit"],
    "training.modules": ["Hybrid", "PINN", "Regression", "Stopping", "Supervised"],
}  # fmt: skip
_HOMES = {name: module for module, names in _LAZY.items() for name in names}

__all__ = [
    "BadPricerFile", "Estimate", "Greeks", "InvalidInput", "OutOfDomain", "Parameter", "PricingError", "Range",
    "Unsupported", *_HOMES,
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pricing_nn' has no attribute {name!r}")
    return getattr(import_module(f"pricing_nn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
