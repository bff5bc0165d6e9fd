"""What a pricer assumes, leaves out and does not know, and what it was judged against."""

from collections import defaultdict

from pricing_nn.contracts import Bermudan
from pricing_nn.evaluation.slices import is_reached, levels
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.derivatives import unknown_greeks
from pricing_nn.pricer.labelled_domain import LabelledDomain
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.surrogates import StoppingSurrogate

# By a market's name.
_ASSUMED = {
    "gbm": "Each volatility is constant, so there is no smile, skew or term structure.",
    "heston": "One mean-reverting variance drives each asset, with constant parameters. Its skew stays bounded "
    "towards expiry, where that of listed options often goes on steepening.",
    "rough_bergomi": "Volatility is lognormal and rough, with constant parameters. Today's curve of forward "
    "variance is flat, so the level of volatility has no term structure of its own.",
}
_LEFT_OUT = (
    "Jumps; curves and randomness in the rate and the dividend yield; cash dividends; default, funding and "
    "trading costs; calendars and settlement lags."
)

_LATER_DAYS = (
    "Their market is the first day's forward market: curves and local volatilities keep to their dates, and theta is "
    "taken along it. A date on the day itself is not past, so its payment is in the price."
)

# By an engine's name.
_ENGINES = {
    "closed_form": "a formula, exact but for rounding",
    "quadrature": "a numerical integral, checked on half its nodes",
    "fourier": "an integral of the characteristic function",
    "convolution": "a backward integration from date to date, checked on two meshes",
    "integral_equation": "the integral equation of the exercise boundary",
    "finite_differences": "the PDE on a mesh, whose error comes from refining it",
    "conditional_sobol": "a simulation that is exact across the kink",
    "conditional_monte_carlo": "a simulation that is exact along part of the noise",
    "conditional_heston": "a simulation of the variances, with the basket's price given their paths",
    "sobol": "a simulation on Sobol points",
    "monte_carlo": "a simulation",
    "least_squares_lower_bound": "a simulation of a fitted exercise rule, and so only a lower bound",
}


def _domain(pricer: Pricer) -> str:
    where = "its labels lie" if pricer.label_spans else "the table of the domain says"
    words = f"It prices only where {where}, and refuses any other trade."
    if pricer.domain.degree is not None:
        words += " Amounts of money may be on any common scale."
    return words


def _market(pricer: Pricer) -> dict[str, str]:
    if not pricer.follows_its_market:
        return {"assumes": "Whatever the model that made its labels does. Their market is not known here."}
    problem = pricer.problem
    if assumed := _ASSUMED.get(problem.market.name()):
        if problem.n_assets > 1:
            assumed += " Correlations are constant."
        if problem.contract.payoff.path_dependent:
            assumed += (
                " Models that agree on vanillas can still differ widely on a payoff that depends on the path."
            )
        return {"assumes": assumed, "leaves out": _LEFT_OUT}
    return {
        "assumes": f"The dynamics of {type(problem.market).__name__}, as its code has them.",
        "leaves out": "A curve of discount rates; default, funding and trading costs; calendars and settlement lags.",
    }


def _price(pricer: Pricer) -> str:
    if pricer.is_instant:
        return "The network's own, which is what the errors here measure."
    if not isinstance(pricer.surrogate, StoppingSurrogate):
        return (
            "The network's is only a preview. Rely on pricer.monte_carlo, which the network makes less noisy."
        )
    words = "The network's is only a preview. Rely on pricer.bounds, which hold whatever it learnt."
    if not isinstance(pricer.problem.contract.exercise, Bermudan):
        dates = pricer.surrogate.grid.n_steps
        words += f" It exercises on {dates} dates, so the upper bound does not bound the American price."
    return words


def _greeks(pricer: Pricer) -> dict[str, str]:
    trades = sample(pricer.problem, 2, stream(0, "limits"))
    names = [name for name in trades.greek_axes() if name != "corr_delta" or trades.n_assets > 1]
    unvaried = pricer.domain.unvaried if isinstance(pricer.domain, LabelledDomain) else []
    unknown = unknown_greeks(pricer.surrogate, trades, pricer.follows_its_market, unvaried)
    known = [name for name in names if name not in unknown]
    measured = [name for name in known if name in pricer.evidence["greek_bars"]]
    unmeasured = [name for name in known if name not in measured]

    by_advice = defaultdict(list)
    for name in names:
        if name in unknown:
            cause, _, advice = unknown[name].partition(". ")
            by_advice[advice].append(f"{name}: {cause}.")
    reasons = [line for advice, causes in by_advice.items() for line in (*causes, f"{advice}.")]
    rows = {
        "Greeks with a measured error": ", ".join(measured),
        "Greeks with no measured error": ", ".join(unmeasured),
        "Greeks that it does not know": "\n".join(reasons),
    }
    return {name: words for name, words in rows.items() if words}


def _reference(pricer: Pricer) -> str:
    evidence = pricer.evidence
    if "metrics" not in evidence:
        return "None: no engine prices this, so only its own bounds judge it."
    counts = {name: evidence["price_bp"][name]["count"] for name in ("uniform", "hard")}
    if pricer.label_spans:
        return (
            f"{counts['uniform']:,} held-out labels, taken as exact. Any noise in them counts as its error."
        )
    names = evidence["reference"].split(", ")
    engines = "\n".join(f"{name}: {_ENGINES[name]}." if name in _ENGINES else name for name in names)
    steps = ""
    if pricer.problem.market.steps_a_year and "simulation" in engines:
        verb = "leaves out" if isinstance(pricer, LivePricer) else "counts"
        steps = f", which {verb} the bias of its time steps"
    return (
        f"{engines}\nThe reference priced {counts['uniform']:,} uniform and {counts['hard']:,} hard points ({pricer.cells.hard_points}), "
        f"none of which trained it. Its own standard error is {evidence['reference_error_bp']:.2g} bp rms{steps}. It is under "
        "the same market, so no error here says whether that market suits the trade."
    )


def _unreached(problem: Problem) -> str:
    return " ".join(
        f"The {level.name} is reached at {level.spot:.4g}, beyond its spots of {problem.spot}: "
        "it prices no trade with a spot there, so no slice crosses it."
        for level in levels(problem)
        if level.spot > 0 and not is_reached(level, problem)
    )


def limits(pricer: Pricer) -> dict[str, str]:
    rows = {"domain": f"{_domain(pricer)} {_unreached(pricer.problem)}".strip()}
    if isinstance(pricer, LivePricer):
        rows["later days"] = _LATER_DAYS
    return (
        rows
        | _market(pricer)
        | {"price": _price(pricer)}
        | _greeks(pricer)
        | {"reference": _reference(pricer)}
    )
