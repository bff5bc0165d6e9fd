"""Heston's model or rough Bergomi, fitted through a trained pricer and within its domain."""

import numpy as np
import torch

from pricing_nn.calibration.american_tree import Tree
from pricing_nn.calibration.heston import (
    LIMITS,
    TOO_CHEAP,
    few_expiries,
    first_guess,
    fourier_model,
)
from pricing_nn.calibration.model_fit import (
    Limits,
    Model,
    ModelFit,
    Numbers,
    Optimum,
    doubts,
    market_of,
    minimise,
    money_variances,
    of_all,
    pays_cash,
    time_values,
    vegas,
)
from pricing_nn.calibration.quotes import Quotes, total
from pricing_nn.contracts import American
from pricing_nn.contracts.european import Call, Put
from pricing_nn.errors import InvalidInput, OutOfDomain, Unsupported
from pricing_nn.markets import Heston, RoughBergomi
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades

OUTSIDE = "outside the pricer"  # a reason to leave a quote out: the pricer's domain does not hold it

_NAMES = {Heston: tuple(LIMITS), RoughBergomi: ("variance", "hurst", "vol_of_vol", "spot_vol_corr")}
_CARRY_SLACK = 0.01  # by which an American quote's zero rate or yield may pass the pricer's
_FREE_ROUNDS = 2  # after which a quote that has left the domain stays out


def fit_through(pricer: Pricer, quotes: Quotes, american: bool = False) -> ModelFit:
    """The numbers that the pricer has ranges of, by least squares in vols: docs/calibration.md.

    The pricer is of calls or of puts, under Heston or rough Bergomi. A European one serves both, under any curves.
    Quotes are left out as `OUTSIDE` its domain, or as `TOO_CHEAP` if their time value is within its measured error.
    That error widens each spread. Cash dividends before the last expiry are refused.

    `american` says that `quotes` came from `to_european`. An American pricer needs that, and prices those of its own
    type with their premiums put back. The other type is fitted as Europeans, by the Fourier price.
    """
    check_pricer(pricer, american)
    if pays_cash(quotes):
        advice = "Leave out --pricer" if type(pricer.problem.market) is Heston else "Fit a surface or Heston"
        raise Unsupported(
            f"A pricer takes no cash dividends, and one falls before the last expiry. {advice}, which do allow for them."
        )
    problem = pricer.problem
    names = _NAMES[type(problem.market)]
    limits = {name: problem.ends(name) for name in names if name in problem.ranges}
    held = {name: problem.ends(name)[0] for name in names if name not in limits}
    flat = _FlatQuotes(pricer, quotes)
    numbers = _first_numbers(pricer, quotes, limits)
    reasons, error = flat.reasons(numbers)
    evaluations = 0
    # A domain in standard deviations moves with the variance, so the quotes are chosen again after each fit.
    for count in range(len(quotes) + _FREE_ROUNDS):
        kept = reasons == ""
        if kept.sum() < len(limits) or not (kept & flat.served).any():
            raise OutOfDomain(flat.why_too_few(numbers, reasons))
        found = _fit(flat, kept, held, limits, error)
        numbers = found.numbers
        evaluations += found.evaluations
        now, error = flat.reasons(numbers)
        if count >= _FREE_ROUNDS - 1:
            now = np.where(kept, now, reasons)
        if ((now == "") == kept).all():
            break
        reasons = now
    remarks = dict.fromkeys(held, "was not fitted, since the pricer was trained at that value alone")
    for name, end in found.ends.items():
        remarks[name] = (
            f"ended on the {end} limit of the pricer's domain, {limits[name][end == 'upper']:g}, "
            "and the best fit may lie outside it"
        )
    notes = found.notes + (few_expiries(quotes[kept]) if type(problem.market) is Heston else ())
    if others := (kept & ~flat.served).sum():
        own, other = ("puts", "calls") if flat.of_puts else ("calls", "puts")
        notes += (
            f"The pricer is of {own}, so the {others:,} {other} were fitted as their European equivalents.",
        )
    numbers = {name: (numbers | held)[name] for name in names}
    market = market_of(type(problem.market), numbers, quotes)
    return ModelFit(market, numbers, remarks, of_all(kept, found.vol), reasons, evaluations, notes)


def check_pricer(pricer: Pricer, american: bool) -> None:
    """Refuses one that no quotes could be fitted through."""
    problem = pricer.problem
    contract = problem.contract
    is_american = contract.traits == {American.trait} and type(problem.market) is Heston
    if type(problem.market) not in _NAMES:
        raise Unsupported(
            f"The pricer was trained under {problem.market.in_words()}. Give one of heston or rough_bergomi, "
            "with flat rates."
        )
    if (
        type(contract.payoff) not in (Call, Put)
        or problem.n_assets > 1
        or (contract.traits and not is_american)
    ):
        raise Unsupported(
            f"The pricer is of {contract.product}. Give one of calls or puts: European, or American under Heston."
        )
    if is_american and not american:
        raise InvalidInput("The pricer is of American options. Add --american, or give a European pricer.")
    if not pricer.is_instant:
        raise Unsupported("The pricer only helps a simulation. Give one from model=pinn, mlp or hybrid.")
    if pricer.is_poor:
        raise Unsupported("The pricer's validation found it too poor to rely on. Train it for longer.")
    if not pricer.follows_its_market:
        raise Unsupported(
            "The pricer learnt another model's prices. Give one that was trained on its market's."
        )
    if not problem.ranges.keys() & set(_NAMES[type(problem.market)]):
        raise InvalidInput(
            "The pricer was trained on one market, so it has no numbers to fit. "
            f"Train one with market={problem.market.name()}_ranges."
        )


def _first_numbers(pricer: Pricer, quotes: Quotes, limits: Limits) -> Numbers:
    guess = first_guess(quotes)
    if type(pricer.problem.market) is RoughBergomi:
        guess = {
            "variance": money_variances(quotes)[1],
            "hurst": 0.1,
            "vol_of_vol": 1.5,
            "spot_vol_corr": -0.6,
        }
    return {name: float(np.clip(guess[name], *ends)) for name, ends in limits.items()}


def _fit(flat: "_FlatQuotes", kept: np.ndarray, held: Numbers, limits: Limits, error: np.ndarray) -> Optimum:
    used = flat.quotes[kept]
    doubt = doubts(used)
    if used.spread is not None:
        doubt = np.hypot(doubt, error[kept] / vegas(used, used.vol))
    floor = np.maximum(error[kept] / 2, 1e-10)
    start = _first_numbers(
        flat.pricer, used, limits
    )  # afresh: quotes now left out may have misled the last fit
    return minimise(flat.model(kept, held), used, start, limits, doubt, floor)


class _FlatQuotes:
    """Each quote as a trade of the pricer's: at its strike, with its expiry's zero rate and yield.

    A rate or a yield that the pricer lacks gives way to its nearest, and the spot moves so as to keep the forward.
    For a European that is exact. For an American, the tree allows for what it does to the premium.
    """

    def __init__(self, pricer: Pricer, quotes: Quotes) -> None:
        problem = pricer.problem
        maturity = quotes.maturity
        self.pricer = pricer
        self.quotes = quotes
        self.of_puts = type(problem.contract.payoff) is Put
        self.served = np.ones(len(quotes), dtype=bool)
        self.near_carry = np.ones(len(quotes), dtype=bool)
        self.zero = {name: total(getattr(quotes, name), maturity) / maturity for name in ("rate", "dividend")}
        rate, dividend = (np.clip(zero, *problem.ends(name)) for name, zero in self.zero.items())
        strike = sum(problem.ends("strike")) / 2
        forward = quotes.forward / quotes.strike
        spot = strike * forward * np.exp((dividend - rate) * maturity)
        self.inputs = {
            "spot": spot,
            "strike": np.full(len(quotes), strike),
            "maturity": maturity,
            "rate": rate,
            "dividend": dividend,
        }
        self.unit = strike * np.exp(-rate * maturity)
        # What a price has beside its European time value.
        self.rest = self.unit * np.maximum(1 - forward if self.of_puts else forward - 1, 0)
        if problem.contract.is_early:
            self.served = quotes.is_put == self.of_puts
            gaps = np.maximum(abs(rate - self.zero["rate"]), abs(dividend - self.zero["dividend"]))
            self.near_carry = gaps <= _CARRY_SLACK
            tree = Tree.of(quotes).flattened(rate, dividend)[self.served]
            american, european = tree.prices(quotes.vol[self.served])
            self.rest[self.served] += (american - european) * strike / tree.strike

    def trades(self, rows: np.ndarray, numbers: dict[str, np.ndarray]) -> Trades:
        """The quotes of the mask `rows`, once for each set of numbers."""
        count = len(numbers[next(iter(numbers))])
        columns = {name: np.tile(values[rows], count) for name, values in self.inputs.items()}
        columns |= {name: values.repeat(rows.sum()) for name, values in numbers.items()}
        problem = self.pricer.problem
        return problem.bind(
            {
                name: torch.tensor(values).view(-1, *[1] * problem.kinds[name].asset_axes)
                for name, values in columns.items()
            }
        )

    def _at(self, numbers: Numbers) -> Trades:
        return self.trades(
            np.ones(len(self.quotes), dtype=bool), {k: np.array([v]) for k, v in numbers.items()}
        )

    def reasons(self, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each: why a quote is left out, or ""; and the error of its time value."""
        trades = self._at(numbers)
        inside = self.pricer.domain.covers(trades).numpy() & self.near_carry
        error = np.where(self.served, self.pricer.measured_error(trades).numpy() / self.unit, 1e-10)
        reasons = np.where(time_values(self.quotes) > error, "", TOO_CHEAP)
        return np.where(self.served & ~inside, OUTSIDE, reasons), error

    def model(self, kept: np.ndarray, held: Numbers) -> Model:
        rows = kept & self.served
        served = self.served[kept]
        by_fourier = fourier_model(self.quotes[kept & ~self.served])

        def time_values_at(numbers: dict[str, np.ndarray]) -> np.ndarray:
            chunks = self.trades(rows, numbers).chunks(self.pricer.chunk_size())
            prices = torch.cat([self.pricer.value(chunk) for chunk in chunks]).numpy().reshape(-1, rows.sum())
            values = np.empty((len(prices), len(served)))
            values[:, served] = (prices - self.rest[rows]) / self.unit[rows]
            if not served.all():
                values[:, ~served] = by_fourier(
                    numbers | {k: np.full(len(prices), v) for k, v in held.items()}
                )
            return values

        return time_values_at

    def why_too_few(self, numbers: Numbers, reasons: np.ndarray) -> str:
        """With the cause for the first quote that is outside."""
        domain = self.pricer.domain
        count = (self.served & (reasons == "")).sum()
        opening = f"The pricer can price only {count} of the {len(reasons):,} quotes, which is too few"
        if not self.served.any():
            return f"{opening}: it is of {'puts' if self.of_puts else 'calls'}. Give one of the other type."
        if OUTSIDE not in reasons:
            return f"{opening} beside its measured error. Give more quotes, or train it for longer."
        row = int(np.argmax(reasons == OUTSIDE))
        trade = self._at(numbers)[torch.tensor([row])]
        values = domain.rescale(trade.values())[0] | {
            name: torch.full_like(trade.values()[name], zero[row])
            for name, zero in self.zero.items()
            if not self.near_carry[row]
        }
        breached = [name for name, breach in domain.breaches(values) if breach.any()]
        name = next((name for name in breached if name != "spot"), "spot")
        return f"{opening}. For one, {domain.explain(name, values[name][0])}. Train on a wider domain."
