"""Default PINNs under a user's CEV market, against Schroder's (1989) formula."""

import time
from argparse import Namespace
from dataclasses import dataclass

import numpy as np
from scipy.stats import ncx2

import pricing_nn as pn
from benchmarks.common import at_most, header, row, wanted
from pricing_nn.problem import sample, stream


@dataclass(frozen=True)
class CEV(pn.Diffusion):
    scale: float
    power: float
    rate: float

    def drift(self, t, x):
        return self.rate[:, None] * x

    def diffusion(self, t, x):
        return (self.scale[:, None] * x ** self.power[:, None])[..., None]


def cev_call(spot, maturity, strike, scale, power, rate):
    growth = 2 * rate * (1 - power)
    variance = scale**2 * -np.expm1(-growth * maturity) / growth
    paid = strike * np.exp(-rate * maturity)
    held, owed = (amount ** (2 - 2 * power) / ((1 - power) ** 2 * variance) for amount in (spot, paid))
    degrees = 1 / (1 - power)
    return spot * ncx2.sf(owed, degrees + 2, held) - paid * ncx2.cdf(held, degrees, owed)


MARKETS = {
    "fixed": CEV(0.3, 0.5, 0.03),
    "ranges": CEV(pn.Range(0.1, 0.5), pn.Range(0.2, 0.9), pn.Range(0.005, 0.08)),
}


def main(options: Namespace) -> None:
    header("market", "rms, bp", "max, bp", "median stated error, bp", "training, s", "whole run, s")
    for label, market in MARKETS.items():
        if not wanted(options, label):
            continue
        problem = pn.Problem(pn.Contract(pn.Call()), market)
        start = time.perf_counter()
        pricer = pn.fit(problem, "pinn", progress=False)
        seconds = time.perf_counter() - start
        trades = sample(problem, 5000, stream(0, "benchmark"))
        exact = cev_call(**{name: value.flatten().numpy() for name, value in trades.values().items()})
        errors = 1e4 * (pricer.value(trades).numpy() - exact)
        row(
            label,
            at_most(np.sqrt(np.mean(errors**2)), 1),
            np.abs(errors).max(),
            1e4 * pricer.measured_error(trades).median().item(),
            pricer.origin["train_seconds"],
            seconds,
        )
