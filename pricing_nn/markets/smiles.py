"""Implied variance at every strike and time, with no arbitrage whatever its numbers. See docs/surfaces.md."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.interpolate import CubicHermiteSpline
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.markets.quantiles import KNOTS, Slices
from pricing_nn.markets.smile_fit import fit_forward_variances
from pricing_nn.markets.smile_prior import Targets
from pricing_nn.parameters import KINDS, as_tensor

MAX_QUOTES = 200_000
MAX_EXPIRIES = 1_000  # that have smiles
MAX_VARIANCE = 100.0  # vol^2 x maturity in a smile: beyond it, a price rounds to its upper bound
MAX_K = 50.0  # further strikes, 0 among them, are read here
MIN_TIME = 1e-7  # three seconds; earlier times have the volatilities of this one
SAME_EXPIRY = 2e-5  # maturities that differ by a smaller share are one: ten minutes in a year
MAX_SLOPE_RATIO = 1.5  # of the forward variance at an expiry to the lower of the averages on its two sides
N_POINTS = 16_384  # read at once, to bound the memory
N_SLICES = 512

Derivatives = tuple[Tensor, Tensor, Tensor, Tensor]


@dataclass(frozen=True, repr=False)
class Smiles:
    """The total variance w(k, t) = vol^2 t, at k = log(strike / forward) and t years.

    The spot over its forward is exp(g(Z, t)), with Z standard normal. At each of some fixed values of Z, the square of
    g's slope grows at a positive `forward_variances[expiry][knot]`, on average, up to each of the `times`. A slope above
    0 rules out butterfly arbitrage, and one that grows rules out calendar arbitrage. With one number an expiry there is
    no smile, and w is linear between the times, as in a `Curve`.

    `k` and `t` broadcast, and the results are differentiable in both. Each distinct time costs as much as 50 strikes.

    >>> smiles = Smiles.fit(maturity=[1, 1, 1], k=[-0.2, 0, 0.2], vol=[0.25, 0.2, 0.18])
    >>> round(smiles.variance(0.0, 1.0).item(), 4)
    0.04
    """

    times: tuple[float, ...]
    forward_variances: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        times = as_tensor("The smiles' times", self.times).flatten()
        variances = as_tensor("The smiles' forward variances", self.forward_variances)
        if not len(times) or variances.shape not in [(len(times), 1), (len(times), len(KNOTS))]:
            raise InvalidInput(
                f"The smiles have {len(times)} times and forward variances of shape {tuple(variances.shape)}. "
                f"Give a row of 1 or {len(KNOTS)} for each time, or call Smiles.fit."
            )
        if not (times.isfinite().all() and times[0] > 0 and (times.diff() > 0).all()):
            raise InvalidInput("The smiles' times do not rise from above 0. List each once, in rising order.")
        positive = variances >= 0 if variances.shape[1] == 1 else variances > 0
        if not (positive & variances.isfinite()).all():
            raise InvalidInput("The smiles have a forward variance that is not above 0. Call Smiles.fit.")
        object.__setattr__(self, "times", tuple(times.tolist()))
        object.__setattr__(self, "forward_variances", tuple(map(tuple, variances.tolist())))

    def __repr__(self) -> str:
        return f"Smiles({len(self.times)} expiries, from {self.times[0]:g} to {self.times[-1]:g} years)"

    @classmethod
    def fit(
        cls, maturity: ArrayLike, k: ArrayLike, vol: ArrayLike, spread: ArrayLike | None = None
    ) -> "Smiles":
        """Fits Black volatilities, in any order. `spread` is ask less bid, in vols: wide quotes count for less.

        Quotes that hold an arbitrage are fitted as nearly as they can be; `arbitrage_in` names them.
        """
        maturity, k, vol, spread = checked_quotes(maturity, k, vol, spread)
        order = np.lexsort((spread, vol, k, maturity))
        maturity, k, vol, spread = maturity[order], k[order], vol[order], spread[order]
        is_first = np.diff(maturity, prepend=0.0) > SAME_EXPIRY * maturity
        times = maturity[is_first]
        expiry = is_first.cumsum() - 1
        quotes = Targets(times, expiry, k, vol, spread)
        level = np.array_equal(vol, vol[is_first][expiry])
        forward = np.diff(vol[is_first] ** 2 * times, prepend=0.0)[:, None] / quotes.periods
        if level and forward.min() >= -1e-12:
            return cls(tuple(times), tuple(map(tuple, forward.clip(min=0))))
        flat = level or np.array_equal(k, k[is_first][expiry])
        _check_size(quotes, flat)
        return cls(tuple(times), tuple(map(tuple, fit_forward_variances(quotes, flat))))

    @property
    def flat(self) -> bool:
        """Whether this is a term structure with no smile."""
        return len(self.forward_variances[0]) == 1

    def variance(self, k: Tensor | float, t: Tensor | float) -> Tensor:
        """w = vol^2 t."""
        return self._read(k, t)[0]

    def derivatives(self, k: Tensor | float, t: Tensor | float) -> Derivatives:
        """w, w_k, w_kk and w_t. The last is at a fixed k, and just after t."""
        w, w_k, w_kk, w_t, _ = self._read(k, t)
        return w, w_k, w_kk, w_t

    def local_variance(self, k: Tensor | float, t: Tensor | float) -> Tensor:
        """Dupire's w_t / ((1 - k w_k / (2 w))^2 - w_k^2 (1 / w + 1 / 4) / 4 + w_kk / 2), just after t."""
        return self._read(k, t)[4]

    def _read(self, k: Tensor | float, t: Tensor | float) -> tuple[Tensor, ...]:
        """The derivatives and the local variance, worked out in float64."""
        given = [x for x in (k, t) if isinstance(x, Tensor) and x.is_floating_point()]
        like = given[0] if given else torch.zeros((), dtype=torch.float64)
        k = as_tensor("k", k, like.device)
        t = as_tensor("t", t, like.device).clamp(min=0)
        shape = torch.broadcast_shapes(k.shape, t.shape)
        if self.flat or not shape.numel():
            total, rate = (part[..., 0].expand(shape) for part in self._totals(t))
            zero = torch.zeros_like(total)
            return tuple(torch.stack([total, zero, zero, rate, rate]).to(like.dtype))
        times = t.clamp(min=MIN_TIME)
        if times.requires_grad:
            slices = torch.arange(times.numel(), device=t.device).reshape(t.shape)
        else:
            times, slices = times.unique(return_inverse=True)
        strikes = k.clamp(-MAX_K, MAX_K).expand(shape).flatten()
        parts = self._read_slices(strikes, times.flatten(), slices.expand(shape).flatten())
        w, w_k, w_kk, w_t, local_variance = parts.reshape(5, *shape)
        early = torch.where(t < MIN_TIME, t / MIN_TIME, 1.0)
        return tuple(x.to(like.dtype) for x in (w * early, w_k * early, w_kk * early, w_t, local_variance))

    def _read_slices(self, k: Tensor, times: Tensor, slices: Tensor) -> Tensor:
        """(5, n), where the strike k[i] has the time times[slices[i]]."""
        order = slices.argsort(stable=True)
        groups = order.split((slices // N_SLICES).bincount().tolist())
        parts = []
        for group, group_times in zip(groups, times.split(N_SLICES)):
            totals, rates = self._totals(group_times)
            widths = totals.sqrt()
            laws = Slices(widths, (rates / (2 * widths))[..., None])
            for points in group.split(N_POINTS):
                width, skew, density, moves = laws.read(k[points], slices[points] % N_SLICES)
                w_t = 2 * width * moves[:, 0]
                straight = (1 - k[points] * skew / width).square() - skew.square() * (1 + width.square() / 4)
                w_kk = 2 * (density - straight)
                parts.append(torch.stack([width.square(), 2 * width * skew, w_kk, w_t, w_t / density]))
        return torch.cat(parts, 1)[:, order.argsort()]

    def _totals(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """(..., knots): the squared widths, and their slopes in time."""
        starts = t.new_tensor((0.0, *self.times))
        piece = torch.bucketize(t.detach().contiguous(), starts, right=True) - 1
        cubic, square, linear, constant = torch.from_numpy(self._cubics).to(t)[:, piece]
        elapsed = (t - starts[piece])[..., None]
        total = constant + elapsed * (linear + elapsed * (square + elapsed * cubic))
        return total, linear + elapsed * (2 * square + 3 * elapsed * cubic)

    @cached_property
    def _cubics(self) -> np.ndarray:
        """(4, expiries + 1, knots): the squared widths from 0 and from each expiry, highest power first."""
        times = np.array([0.0, *self.times])
        forward = np.array([*self.forward_variances, self.forward_variances[-1]])
        totals = np.vstack([0 * forward[0], (forward[:-1] * np.diff(times)[:, None]).cumsum(0)])
        cubics = np.stack([0 * forward, 0 * forward, forward, totals])
        if self.flat:
            return cubics
        # A parabola's slopes. A cubic rises throughout if those at its ends are between 0 and 3 times its chord's.
        slopes = np.gradient(totals, times, axis=0, edge_order=2 if len(times) > 2 else 1)
        slopes[0] = forward[0] * self._short_end_ratio()
        before = np.vstack([forward[0], forward[:-1]])
        gentler = np.minimum(before, forward)
        slopes = slopes.clip(gentler / MAX_SLOPE_RATIO, gentler * MAX_SLOPE_RATIO)
        cubics[:, :-1] = CubicHermiteSpline(times, totals, slopes).c
        return cubics

    def _short_end_ratio(self) -> float:
        """Scales today's forward variances, so that the vol at the money starts at that of the first expiry."""
        times = torch.tensor([self.times[0], MIN_TIME], dtype=torch.float64)
        widths = (times[:, None] * times.new_tensor(self.forward_variances[0])).sqrt()
        reading = Slices(widths, widths[..., None]).read(0 * times, torch.arange(2))
        first, today = (reading.width.square() / times).tolist()
        return first / today


def checked_quotes(
    maturity: ArrayLike, k: ArrayLike, vol: ArrayLike, spread: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The four as (n,) arrays. No spread is a spread of 0."""
    given = {"maturity": maturity, "k": k, "vol": vol, "spread": 0.0 if spread is None else spread}
    arrays = [as_tensor(name, value).detach().cpu().numpy() for name, value in given.items()]
    try:
        maturity, k, vol, spread = (array.flatten() for array in np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in zip(given, arrays) if array.ndim)
        raise InvalidInput(
            f"The quotes' shapes differ: {shapes}. Give one of each for every quote."
        ) from None
    if not 1 <= len(vol) <= MAX_QUOTES:
        raise InvalidInput(f"There are {len(vol):,} quotes. Give from 1 to {MAX_QUOTES:,}.")
    longest = KINDS["maturity"].high
    for name, values, valid, advice in [
        (
            "maturity",
            maturity,
            (maturity >= MIN_TIME) & (maturity <= longest),
            "Give years, above 0 and up to 100.",
        ),
        ("log(strike / forward)", k, np.abs(k) <= MAX_K, "Give strikes above 0, in the spot's units."),
        (
            "vol",
            vol,
            (vol > 0) & (vol <= KINDS["vol"].high),
            "Give decimals above 0 and up to 5: 0.2 for 20%.",
        ),
        ("spread", spread, spread >= 0, "Give the ask's volatility less the bid's, 0 or more."),
    ]:
        if not valid.all():
            bad = valid.argmin()
            raise InvalidInput(f"Quote {bad + 1} has a {name} of {values[bad]:g}. {advice}")
    return maturity, k, vol, spread.clip(max=KINDS["vol"].high)


def _check_size(quotes: Targets, flat: bool) -> None:
    if len(quotes.times) > MAX_EXPIRIES:
        raise InvalidInput(
            f"The quotes have {len(quotes.times):,} maturities. Give at most {MAX_EXPIRIES:,}: round them to days."
        )
    worst = quotes.variance.argmax()
    if not flat and quotes.variance[worst] > MAX_VARIANCE:
        raise InvalidInput(
            f"A vol of {quotes.vol[worst]:g} at {quotes.times[quotes.expiry[worst]]:g} years is too high for a "
            f"smile. Keep vol^2 x maturity within {MAX_VARIANCE:g}."
        )
