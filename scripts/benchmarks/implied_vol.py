"""The error of `pn.implied_vol` against 60-digit prices, and its CPU time on one thread, beside QuantLib's."""

import math
import time
from argparse import Namespace
from collections.abc import Callable

import mpmath
import numpy as np
import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row

N_EXACT = 2000
# The least and the greatest width, and the furthest strike in widths.
REGIONS = {
    "usual": (0.01, 1.5, 4),
    "wings, prices to 1e-300": (0.01, 1.5, 37),
    "tiny widths": (1e-12, 0.01, 37),
    "huge widths": (1.5, 14, 20),
}


def exact(strike: float, width: float) -> tuple[float, float]:
    """The out-of-the-money price at a forward of 1, and the relative error in the width that rounding allows."""
    with mpmath.workdps(60):
        sign = -1 if strike < 1 else 1
        d2 = -mpmath.log(strike) / width - mpmath.mpf(width) / 2
        price = sign * (mpmath.ncdf(sign * (d2 + width)) - strike * mpmath.ncdf(sign * d2))
        return float(price), 2.0**-52 * float(1 + price / (mpmath.npdf(d2) * strike * width))


def ours(price: np.ndarray, strike: np.ndarray) -> np.ndarray:
    return pn.implied_vol(price, spot=1, strike=strike, maturity=1, put=strike < 1)


def quantlib(price: np.ndarray, strike: np.ndarray) -> np.ndarray:
    """Asked for 1e-15. NaN where it raises."""
    widths = []
    for value, level in zip(price.tolist(), strike.tolist()):
        side = ql.Option.Put if level < 1 else ql.Option.Call
        try:
            widths.append(
                ql.blackFormulaImpliedStdDev(side, level, 1, value, 1, 0, ql.nullDouble(), 1e-15, 200)
            )
        except RuntimeError:
            widths.append(math.nan)
    return np.array(widths)


def microseconds(
    invert: Callable[..., np.ndarray], price: np.ndarray, strike: np.ndarray, calls: int = 1
) -> float:
    start = time.process_time()
    for _ in range(calls):
        invert(price, strike)
    return 1e6 * (time.process_time() - start) / (calls * len(price))


def main(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    header("region", "method", "worst relative error", "in roundings", "failures", "us, batched", "us, alone")
    for name, (least, most, depth) in REGIONS.items():
        width = np.exp(rng.uniform(math.log(least), math.log(most), N_EXACT))
        strike = np.exp(width * rng.uniform(-depth, depth, N_EXACT))
        price, rounding = np.array([exact(*pair) for pair in zip(strike.tolist(), width.tolist())]).T
        kept = price >= 1e-300
        width, strike, price, rounding = width[kept], strike[kept], price[kept], rounding[kept]
        for method, invert, copies in (("pn.implied_vol", ours, 200), ("QuantLib", quantlib, 5)):
            error = abs(invert(price, strike) / width - 1)
            roundings = float(np.nanmax(error / rounding))
            with one_thread():
                batched = microseconds(invert, np.tile(price, copies), np.tile(strike, copies))
                alone = microseconds(invert, price[:1], strike[:1], calls=100)
            shown = at_most(roundings, 10) if invert is ours else roundings
            row(name, method, float(np.nanmax(error)), shown, int(np.isnan(error).sum()), batched, alone)
