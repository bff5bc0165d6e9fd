"""The pictures of a calibration's report."""

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pricing_nn.calibration.quotes import Quotes, total
from pricing_nn.evaluation.plotting import panels, png
from pricing_nn.markets.smiles import Smiles

_QUOTED = "#9aa3b2"
_MODEL = "tab:blue"
_MISSED = "tab:red"


def smiles(expiries: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    """Each expiry's smile above its residuals. They share one figure, since new axes cost more than the drawing."""
    figure = Figure(figsize=(3.7, 3.5))
    figure.subplots_adjust(0.17, 0.13, 0.94, 0.98, hspace=0.08)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    top.set_ylabel("vol, %")
    bottom.set(xlabel="strike", ylabel="less the mid")
    for axis in (top.yaxis, bottom.yaxis, bottom.xaxis):
        axis.set_major_locator(MaxNLocator(4))
    pictures = {}
    for title, rows in expiries.items():
        strike = rows["strike"].to_numpy()
        bid, mid, ask, model = 100 * rows[["bid_vol", "market_vol", "ask_vol", "model_vol"]].to_numpy().T
        missed = ~rows["within_spread"].fillna(True).to_numpy(bool)
        for axes, base in ((top, 0 * mid), (bottom, mid)):
            for artist in [*axes.lines]:
                artist.remove()
            bars = np.stack([bid - base, ask - base, np.full(len(mid), np.nan)], 1)
            axes.plot(strike.repeat(3), bars.ravel(), color=_QUOTED, linewidth=1.2)
            axes.axvline(rows["forward"].iloc[0], color="k", linewidth=0.5, linestyle=":")
        top.plot(strike, mid, ".", color="k", markersize=3)
        top.plot(strike, model, color=_MODEL, linewidth=1)
        bottom.axhline(0, color="k", linewidth=0.5)
        for chosen, colour in ((~missed, _MODEL), (missed, _MISSED)):
            bottom.plot(strike[chosen], (model - mid)[chosen], ".", color=colour, markersize=3.5)
        top.relim()
        bottom.relim()
        top.autoscale()
        # The widest spreads, in the wings, would flatten all the rest.
        reach = 1.2 * max(
            np.nan_to_num(abs(model - mid)).max(), np.quantile(np.nan_to_num(ask - bid), 0.8) / 2, 0.01
        )
        bottom.set_ylim(-reach, reach)
        pictures[title] = png(figure)
    return pictures


def local_vol(fitted: Smiles, quotes: Quotes) -> bytes:
    """Within three standard deviations of the forward, to the last expiry."""
    figure, (plane, slices) = panels(2, 5.8)
    last = float(quotes.maturity.max())
    t = last * torch.linspace(0.05, 1, 40, dtype=torch.float64)[:, None] ** 2
    k = torch.linspace(-3, 3, 61, dtype=torch.float64) * fitted.variance(0.0, t).sqrt()
    vol = 100 * fitted.local_variance(k, t).sqrt().numpy()
    strike = 100 * k.exp().numpy()
    times = t.expand_as(k).numpy()
    low, high = np.quantile(vol, [0.005, 0.995])
    mesh = plane.pcolormesh(
        strike, times, vol, shading="gouraud", norm=LogNorm(0.99 * low + 1e-9, 1.01 * high + 1e-9)
    )
    bar = figure.colorbar(mesh, ax=plane)
    bar.set_ticks(
        np.geomspace(low, high, 5).tolist(), labels=[f"{tick:.3g}" for tick in np.geomspace(low, high, 5)]
    )
    bar.minorticks_off()
    plane.set(xlabel="spot, % of the forward", ylabel="years", title="Local volatility, %")
    for row in (4, 11, 19, 29, 39):
        slices.plot(strike[row], vol[row], label=f"{times[row, 0]:.2g} years")
    slices.set(xlabel="spot, % of the forward", ylabel="local volatility, %", title="At five times")
    slices.set_ylim(bottom=0)
    slices.legend()
    return png(figure)


def curves(quotes: Quotes) -> bytes:
    figure, (rates, forwards) = panels(2, 5.8)
    times = np.unique(quotes.maturity)
    for label, curve in (("zero rate", quotes.rate), ("yield", quotes.dividend)):
        rates.plot(times, 100 * total(curve, times) / times, ".-", label=label)
    rates.set(xlabel="years", ylabel="%", title="Curves")
    rates.legend()
    forwards.plot([0, *times], [quotes.spot, *quotes.forwards(times)], ".-")
    forwards.set(xlabel="years", title="The spot and its forwards")
    forwards.ticklabel_format(useOffset=False)
    return png(figure)
