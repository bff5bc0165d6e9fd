"""What a contract pays and how its market moves, as plain text in the names of their own fields."""

import inspect
from typing import Any, NamedTuple

from pricing_nn.contracts import PAYOFFS, American, Bermudan, Contract
from pricing_nn.contracts.knock import Knockable
from pricing_nn.markets import GBM, CurveGBM, CurveHeston, Heston, LocalVol, Market


class Formula(NamedTuple):
    lines: list[str]  # equations, or the lines of a docstring
    note: str = ""


_ON_FINAL_SPOTS = {
    "call": "max(S(T) - strike, 0)",
    "put": "max(strike - S(T), 0)",
    "stock": "S(T)",
    "forward": "S(T) - strike",
    "exchange": "max(quantities_1 S_1(T) - quantities_2 S_2(T), 0)",
    "basket_call": "max(sum_i weights_i S_i(T) - strike, 0)",
    "basket_put": "max(strike - sum_i weights_i S_i(T), 0)",
    "spread_call": "max(sum_i weights_i S_i(T) - strike, 0)",
    "spread_put": "max(strike - sum_i weights_i S_i(T), 0)",
    "max_call": "max(max_i S_i(T) - strike, 0)",
    "max_put": "max(strike - max_i S_i(T), 0)",
    "min_call": "max(min_i S_i(T) - strike, 0)",
    "min_put": "max(strike - min_i S_i(T), 0)",
    "cash_or_nothing_call": "cash if S(T) > strike, and otherwise 0",
    "cash_or_nothing_put": "cash if S(T) < strike, and otherwise 0",
    "asset_or_nothing_call": "S(T) if S(T) > strike, and otherwise 0",
    "asset_or_nothing_put": "S(T) if S(T) < strike, and otherwise 0",
}
_ON_THE_AVERAGE = {
    "asian_call": "max(A - strike, 0)",
    "asian_put": "max(strike - A, 0)",
    "asian_strike_call": "max(S(T) - A, 0)",
    "asian_strike_put": "max(A - S(T), 0)",
}
_ON_THE_RECORD = {
    "floating_lookback_call": "max(S(T) - m, 0)",
    "floating_lookback_put": "max(M - S(T), 0)",
    "fixed_lookback_call": "max(M - strike, 0)",
    "fixed_lookback_put": "max(strike - m, 0)",
}
_ON_THE_START = {
    "forward_start_call": "max(S(T) - moneyness S(start), 0)",
    "forward_start_put": "max(moneyness S(start) - S(T), 0)",
}
_TOUCHES = {  # what each pays if it is never hit, and at the hit
    "one_touch": ("rebate", "cash"),
    "no_touch": ("cash", "rebate"),
    "double_no_touch": ("cash", "rebate"),
}
_WORST = "W(t) = min_i S_i(t)"
_KNOCK_IN = "it knocks in if W(t) <= barrier on one of the monitoring_dates"
_CALL = "it is called at the first t of the observation_dates with W(t) >= autocall_level(t)"
_REPAYMENT = "min(1, W(T) / strike) if it knocked in, and otherwise 1"
_ON_THE_WORST = {
    "worst_of_barrier_put": [
        _WORST,
        _KNOCK_IN,
        "pays at T: max(strike - W(T), 0) if it knocked in, and otherwise 0",
    ],
    "autocallable": [
        _WORST,
        _CALL,
        _KNOCK_IN,
        "if it is called, it pays at t: 1 + coupon (elapsed + t), and ends",
        f"if not, it pays at T: {_REPAYMENT}",
    ],
    "phoenix": [
        _WORST,
        "until it ends, it pays at each t of the observation_dates with W(t) >= coupon_barrier: period_coupon",
        "with memory, it then also pays the coupons that it missed",
        _CALL,
        _KNOCK_IN,
        "if it is called, it pays at t: 1, and ends",
        f"if not, it pays at T: {_REPAYMENT}",
    ],
    "reverse_convertible": [
        _WORST,
        "pays at each t of the observation_dates: period_coupon",
        _KNOCK_IN,
        f"pays at T: {_REPAYMENT}",
    ],
}
_ON_THE_RETURNS = {
    "cliquet": [
        "R_k = S(t_k) / S(t_k-1) - 1, from each of the reset_dates to the next",
        "R = past_returns + sum_k min(max(R_k, local_floor), local_cap)",
        "pays at T: min(max(R, global_floor), global_cap)",
    ],
    "variance_swap": [
        "R_k = log(S(t_k) / S(t_k-1)), over the n periods from each of the fixings to the next",
        "pays at T: 252 (past_squares + sum_k R_k^2) / (past_count + n) - strike^2",
    ],
}

_CARRY = [
    "on an ex-date, S becomes max(S - amount, 0)",
    "a quanto has foreign_rate for rate, and its W drifts at -fx_corr fx_vol",
]
_CURVES = "A curve's forward value is constant between its points."
_MARKETS: dict[type[Market], Formula] = {
    GBM: Formula(
        ["dS / S = (rate - dividend) dt + vol dW"],
        "Geometric Brownian motion, as in Black and Scholes.",
    ),
    Heston: Formula(
        [
            "dS / S = (rate - dividend) dt + sqrt(v) dW",
            "dv = reversion (mean_variance - v) dt + vol_of_vol sqrt(v) dZ",
            "dW dZ = spot_vol_corr dt, and v(0) = variance",
        ],
        "Heston (1993).",
    ),
    CurveGBM: Formula(["dS / S = (rate(t) - dividend(t)) dt + vol(t) dW", *_CARRY], _CURVES),
    LocalVol: Formula(
        [
            "S = (F - D) X + D, with F the forward and D the worth of the cash dividends to come",
            "dX / X = local_vol(t, X) dW",
            _CARRY[1],
        ],
        "Dupire's (1994) local volatility of the surface, with dividends as in Buehler (2010).",
    ),
    CurveHeston: Formula(
        [
            "dS / S = (rate(t) - dividend(t)) dt + sqrt(v) dW",
            "dv = reversion (mean_variance - v) dt + vol_of_vol sqrt(v) dZ",
            "dW dZ = spot_vol_corr dt, and v(0) = variance",
            *_CARRY,
        ],
        f"Heston (1993). {_CURVES}",
    ),
}


def _documented(own: type) -> Formula:
    """A class's own docstring, up to its examples. A parent's would describe something else."""
    text = inspect.cleandoc(vars(own).get("__doc__") or "").partition(">>>")[0].strip()
    if not text or text.startswith(f"{own.__name__}("):  # what `dataclass` writes in place of none
        return Formula([], f"{own.__name__} has no docstring, so only its code says what it does.")
    return Formula(text.splitlines(), f"From the docstring of {own.__name__}.")


def _watch(payoff: Any) -> str:
    return "at any time up to T" if payoff.monitoring == "continuous" else "on one of the monitoring_dates"


def _barrier(payoff: Any) -> list[str]:
    names = {1: "lower_barrier", -1: "upper_barrier"} if hasattr(payoff, "lower_barrier") else {}
    sides = (f"S(t) {'<=' if side == 1 else '>='} {names.get(side, 'barrier')}" for side in payoff.barriers())
    hit = f"it is hit if {' or '.join(sides)} {_watch(payoff)}"
    if payoff.product() in _TOUCHES:
        never, then = _TOUCHES[payoff.product()]
        return [hit, f"if it is never hit, it pays at T: {never}", f"if it is hit, it pays then: {then}"]
    vanilla = _ON_FINAL_SPOTS["call" if payoff.sign == 1 else "put"]
    if payoff.knocks_out:
        return [hit, f"if it is never hit, it pays at T: {vanilla}", "if it is hit, it pays then: rebate"]
    return [hit, f"if it is hit, it pays at T: {vanilla}", "if it is never hit, it pays at T: rebate"]


def _record(payoff: Any) -> str:
    letter, extreme, earlier = (
        ("M", "highest", "running_max") if payoff.side == 1 else ("m", "lowest", "running_min")
    )
    spots = "S(t) up to T" if payoff.monitoring == "continuous" else "S(0) and S(t) on the monitoring_dates"
    return f"{letter} = the {extreme} of {spots}" + ("" if payoff.record is None else f", and {earlier}")


def _european_lines(payoff: Any) -> list[str]:
    product = payoff.product()
    if product in _ON_FINAL_SPOTS:
        return [f"pays at T: {_ON_FINAL_SPOTS[product]}"]
    if product in _ON_THE_AVERAGE:
        average = f"A = the {payoff.average} mean of S(t) on the fixings"
        if payoff.monitoring == "continuous":
            average = f"A = the {payoff.average} mean of S(t) up to T, and of running_average over the years elapsed"
        if payoff.past_count is not None:
            average += ", and of past_count earlier fixings whose mean is running_average"
        return [average, f"pays at T: {_ON_THE_AVERAGE[product]}"]
    if product in _ON_THE_RETURNS:
        return _ON_THE_RETURNS[product]
    if product in _ON_THE_START:
        return [f"pays at T: {_ON_THE_START[product]}"]
    if product in _ON_THE_RECORD:
        return [_record(payoff), f"pays at T: {_ON_THE_RECORD[product]}"]
    return _ON_THE_WORST[product] if product in _ON_THE_WORST else _barrier(payoff)


def _exercise(contract: Contract) -> str:
    if isinstance(contract.exercise, American):
        return "American: the holder may exercise at any time t from today to the maturity."
    if isinstance(contract.exercise, Bermudan):
        return "Bermudan: the holder may exercise at any t of the exercise_dates, and at maturity."
    return "The holder has no right of early exercise. T is the maturity."


def payoff_formula(contract: Contract) -> Formula:
    payoff = contract.payoff
    note = _exercise(contract)
    if isinstance(payoff, Knockable) and payoff.monitoring == "continuous":
        note += " Its monitoring_dates are only the steps of a simulation."
    elif any(isinstance(dates, int) for dates in contract.schedules(1.0).values()):
        note += " A count of dates means that many, equally spaced, after today and up to maturity."
    if type(payoff) not in PAYOFFS.values():
        own = _documented(type(payoff))
        return Formula(own.lines, f"{own.note} {note}")
    if contract.is_early:
        return Formula([f"pays at t: {_ON_FINAL_SPOTS[payoff.product()].replace('(T)', '(t)')}"], note)
    return Formula(_european_lines(payoff), note)


def market_formula(market: Market, n_assets: int) -> Formula:
    """Under the pricing measure."""
    discounting = "Payments are discounted at rate."
    kind = LocalVol if isinstance(market, LocalVol) else type(market)
    if kind not in _MARKETS:
        lines, note = _documented(type(market))
        return Formula(lines, f"{note} {discounting}")
    lines, note = _MARKETS[kind]
    if n_assets > 1:
        lines = [*lines, "each asset has its own, with dW_i dW_j = corr_ij dt"]
    return Formula(lines, f"{note} {discounting}")
