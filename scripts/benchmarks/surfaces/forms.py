"""The forms that `Smiles` was chosen against. Each takes quotes, and gives its vols there and its local variance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.stats import norm

from benchmarks.surfaces import repricing
from pricing_nn.markets.smiles import Smiles


class Table(NamedTuple):
    maturity: np.ndarray
    k: np.ndarray
    vol: np.ndarray
    spread: np.ndarray | None = None

    @property
    def doubt(self):
        """What each miss in vol is divided by."""
        return np.full(len(self.k), 0.002) if self.spread is None else self.spread + 1e-4

    def at_the_money(self):
        """The expiries, each quote's number among them, and total variances that rise."""
        times, expiry = np.unique(self.maturity, return_inverse=True)
        vols = [np.interp(0, self.k[expiry == j], self.vol[expiry == j]) for j in range(len(times))]
        return times, expiry, np.maximum.accumulate(np.square(vols) * times) + 1e-6 * times


class Fitted(NamedTuple):
    vol: np.ndarray
    local_variance: Callable  # of k (1, m) and t (n, 1)


def smiles(quotes):
    fitted = Smiles.fit(*quotes)
    variance = fitted.variance(quotes.k, quotes.maturity).numpy()
    return Fitted(np.sqrt(variance / quotes.maturity), lambda k, t: fitted.local_variance(k, t).numpy())


def dupire_terms(variance, k, t):
    """The numerator and the denominator of the local variance, by central differences."""
    step = 1e-3 * t**0.5
    w = variance(k, t)
    above = variance(k + step, t)
    below = variance(k - step, t)
    w_k = (above - below) / (2 * step)
    w_kk = (above - 2 * w + below) / step**2
    w_t = (variance(k, t * (1 + 1e-6)) - w) / (1e-6 * t)
    return w_t, (1 - k * w_k / (2 * w)) ** 2 - w_k**2 * (1 / w + 1 / 4) / 4 + w_kk / 2


def from_variance(variance, quotes):
    vol = np.sqrt(variance(quotes.k, quotes.maturity) / quotes.maturity)
    return Fitted(vol, lambda k, t: np.divide(*dupire_terms(variance, k, t)))


def ssvi_slice(k, theta, psi, rho):
    return (theta + rho * psi * k + ((psi * k + rho * theta) ** 2 + (1 - rho**2) * theta**2) ** 0.5) / 2


def _least_squares(surface, start, bounds, quotes):
    def misses(x):
        return (from_variance(surface(x), quotes).vol - quotes.vol) / quotes.doubt

    found = optimize.least_squares(misses, start, bounds=bounds, x_scale="jac", loss="soft_l1", max_nfev=100)
    return from_variance(surface(found.x), quotes)


def ssvi(quotes):
    """Gatheral and Jacquier's, with a power law and their bounds against arbitrage."""
    times, _, totals = quotes.at_the_money()

    def surface(x):
        def variance(k, t):
            theta = np.interp(t, [0, *times], [0, *x[3:].cumsum()])
            eta = 2 * x[1] / (1 + abs(x[0]))
            return ssvi_slice(k, theta, eta * (theta / (1 + theta)) ** (1 - x[2]), x[0])

        return variance

    start = [-0.6, 0.7, 0.4, *np.diff(totals, prepend=0)]
    bounds = ([-0.999, 0, 0] + [0] * len(times), [0.999, 1, 0.5] + [np.inf] * len(times))
    return _least_squares(surface, start, bounds, quotes)


def essvi(quotes):
    """Three numbers an expiry. No bounds keep out arbitrage, so they would fit no closer with them."""
    times, _, totals = quotes.at_the_money()

    def surface(x):
        thetas, psis, rhos = x.reshape(3, -1)

        def variance(k, t):
            theta, psi, skew = (np.interp(t, [0, *times], [0, *y]) for y in (thetas, psis, rhos * psis))
            early = np.sqrt(np.maximum(times[0] / t, 1))  # psi goes as sqrt(t) before the first expiry
            return ssvi_slice(k, theta, psi * early, skew / psi)

        return variance

    start = [*totals, *np.sqrt(totals), *np.full(len(times), -0.6)]
    bounds = np.repeat([[1e-8, 1e-8, -0.999], [np.inf, np.inf, 0.999]], len(times), axis=1)
    return _least_squares(surface, start, bounds, quotes)


def kernel_mixture(quotes, n_atoms=80, smoothing=0.25):
    """Discrete martingale laws in convex order times a lognormal, by one linear programme, in the manner of SANOS."""
    times, expiry, totals = quotes.at_the_money()
    nodes = repricing.log_strikes(2 * totals[0] ** 0.5, quotes.k.min() - 1, quotes.k.max() + 0.5, n_atoms)
    atoms = np.exp(nodes)

    def options(k, variance):
        """(..., atoms): calls from k = 0 upwards, and puts below."""
        sign = np.where(k < 0, -1, 1)[..., None]
        gap = k[..., None] - nodes
        width = np.sqrt(variance)[..., None]
        return atoms * repricing.otm_prices(gap, width) + (sign * (atoms - np.exp(k)[..., None])).clip(min=0)

    width = quotes.vol * np.sqrt(quotes.maturity)
    vega = np.exp(quotes.k) * norm.pdf(quotes.k / width + width / 2) * np.sqrt(quotes.maturity)
    kernels = options(quotes.k, smoothing * totals[expiry])
    design = sparse.block_diag([(kernels / vega[:, None])[expiry == j] for j in range(len(times))])
    each = sparse.identity(len(times))
    slack = sparse.identity(len(vega))
    order = sparse.kron(-np.diff(np.eye(len(times)), axis=0), (atoms - atoms[:, None]).clip(min=0))
    found = optimize.linprog(
        np.concatenate([np.zeros(design.shape[1]), 1 / quotes.doubt, 1 / quotes.doubt]),
        A_ub=sparse.hstack([order, sparse.coo_array((order.shape[0], 2 * len(vega)))]),
        b_ub=np.zeros(order.shape[0]),
        A_eq=sparse.bmat([[design, slack, -slack], [sparse.kron(each, [atoms**0, atoms]), None, None]]),
        b_eq=np.concatenate([repricing.otm_prices(quotes.k, width) / vega, np.ones(2 * len(times))]),
        method="highs-ipm",
    )
    weights = np.vstack([nodes == 0, found.x[: design.shape[1]].reshape(len(times), -1).clip(min=0)])
    starts = np.array([0, *times])
    variances = smoothing * np.array([0, *totals])

    def local_variance(k, t):
        """The weights and the kernel's variance are linear in time."""
        j = (np.searchsorted(starts, t) - 1).clip(max=len(times) - 1)
        period = np.diff(starts)[j]
        rates = np.diff(weights, axis=0)[j] / period[..., None]
        variance = np.interp(t, starts, variances)
        now = weights[j] + rates * (t - starts[j])[..., None]
        density = now * norm.pdf(k[..., None], nodes - variance[..., None] / 2, np.sqrt(variance)[..., None])
        growth = (rates * options(k, variance)).sum(-1).clip(min=0)  # against the solver's tolerance
        return np.diff(variances)[j] / period + 2 * growth / (np.exp(k) * density.sum(-1) + 1e-300)

    prices = (kernels * weights[expiry + 1]).sum(1)
    return Fitted(repricing.implied_vols(quotes.k, quotes.maturity, prices), local_variance)


def andreasen_huge(quotes):
    """QuantLib's, with a cubic spline and 500 nodes. Times are rounded to days."""
    import QuantLib as ql

    today = ql.Settings.instance().evaluationDate
    zero = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
    days = np.round(365 * quotes.maturity).astype(int).tolist()
    options = ql.CalibrationSet()
    for day, k, vol in zip(days, quotes.k, quotes.vol):
        payoff = ql.PlainVanillaPayoff(ql.Option.Put if k < 0 else ql.Option.Call, np.exp(k))
        options.push_back((ql.VanillaOption(payoff, ql.EuropeanExercise(today + day)), ql.SimpleQuote(vol)))
    kind = ql.AndreasenHugeVolatilityInterpl
    fitted = kind(options, ql.makeQuoteHandle(1.0), zero, zero, kind.CubicSpline, kind.CallPut, 500)
    implied = ql.AndreasenHugeVolatilityAdapter(fitted)
    local = ql.AndreasenHugeLocalVolAdapter(fitted)
    vols = [implied.blackVol(day / 365, np.exp(k), True) for day, k in zip(days, quotes.k)]
    return Fitted(np.array(vols), np.vectorize(lambda k, t: local.localVol(t, np.exp(k), True) ** 2))
