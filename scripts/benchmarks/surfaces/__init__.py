"""Volatility surfaces: the form in use and its rivals on the chains given by --chains, and made-up tables.

Errors are in vol points, and seconds are CPU time on one thread.
"""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import at_least, at_most, header, one_thread, row, timed, wanted
from benchmarks.surfaces import forms, networks, repricing, tables
from pricing_nn.calibration.screening import read_quotes
from pricing_nn.markets.smiles import Smiles

FORMS = {
    "Smiles": forms.smiles,
    "SSVI": forms.ssvi,
    "eSSVI": forms.essvi,
    "kernel mixture": forms.kernel_mixture,
    "network for implied variance": networks.implied_network,
    "network for local variance": networks.local_network,
    "QuantLib's Andreasen-Huge": forms.andreasen_huge,
}
MOST_FOR_QUANTLIB = 300  # quotes: it takes no spreads, and has a parameter for each
MOST_LOCAL_VARIANCE = 25.0  # every form's is kept between 0 and this for repricing


def rms(misses):
    return 100 * float(np.sqrt(np.mean(np.square(misses))))


def compare(name, quotes, options):
    """`rough` is the total variation of the log local vol from 3 widths below the forward to 2 above."""
    times, _, totals = quotes.at_the_money()
    t = times[-1] * np.linspace(0.02, 0.999, 60)[:, None] ** 2
    k = np.linspace(-3, 2, 101) * np.sqrt(np.interp(t, [0, *times], [0, *totals]))
    for form, fit in FORMS.items():
        label = f"{name}: {form}"
        if not wanted(options, label) or (fit is forms.andreasen_huge and len(quotes.k) > MOST_FOR_QUANTLIB):
            continue
        fitted, seconds = timed(partial(fit, quotes))

        def usable(k, t, fitted=fitted):
            return fitted.local_variance(k, t).clip(0, MOST_LOCAL_VARIANCE)

        misses = fitted.vol - quotes.vol
        repriced = repricing.repriced_vols(usable, *quotes[:3]) - quotes.vol
        inside = repriced_inside = ""
        if quotes.spread is not None:
            inside, repriced_inside = (100 * np.mean(abs(x) <= quotes.spread / 2) for x in (misses, repriced))
            inside = at_least(inside, 90) if fit is forms.smiles else inside
        negative = 100 * np.mean(fitted.local_variance(3 * k, t) < 0)
        rough = np.abs(np.diff(np.log(usable(k, t).clip(min=1e-4)) / 2)).sum(1).mean()
        row(label, seconds, rms(misses), inside, rms(repriced), repriced_inside, negative, rough)


def reproduce(name, truth, quotes):
    """`between` is against the truth, half way between neighbouring quotes in strike and in time."""
    smiles, seconds = timed(partial(Smiles.fit, *quotes))

    def vols(smiles, k, t):
        return np.sqrt(smiles.variance(k, t).numpy() / t)

    fitted = vols(smiles, quotes.k, quotes.maturity)
    reloaded = Smiles.fit(quotes.maturity, quotes.k, fitted.round(6))
    grids = (x.reshape(len(smiles.times), -1) for x in (quotes.k, quotes.maturity))
    k, t = ((x[1:, 1:] + x[:-1, :-1]).ravel() / 2 for x in grids)
    row(
        name,
        len(fitted),
        seconds,
        at_most(rms(fitted - truth(quotes.k, quotes.maturity)), 0.01) if quotes.spread is None else "",
        rms(vols(smiles, k, t) - truth(k, t)),
        rms(vols(reloaded, k, t) - vols(smiles, k, t)),
    )


def main(options):
    with one_thread():
        header("made-up table", "quotes", "seconds", "at the quotes", "between", "fitted again")
        for name, (truth, quotes) in tables.made_up().items():
            if wanted(options, name):
                reproduce(name, truth, quotes)
        print()
        header("form", "seconds", "rms", "% in spread", "repriced", "% in spread", "% negative", "rough")
        for path in map(Path, options.chains):
            quotes = read_quotes(path)
            table = forms.Table(quotes.maturity, quotes.log_moneyness, quotes.vol, quotes.spread)
            compare(f"{path.stem} ({len(quotes):,})", table, options)
