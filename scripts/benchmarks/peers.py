"""QuantLib, set up for the suites."""

from collections.abc import Mapping
from dataclasses import fields

import QuantLib as ql

from pricing_nn.markets import Heston
from pricing_nn.problem import Trades

TODAY = ql.Settings.instance().evaluationDate


def flat_curve(level: float) -> ql.YieldTermStructureHandle:
    return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, level, ql.Actual365Fixed()))


def process(spot: float, vol: float, rate: float, dividend: float) -> ql.BlackScholesMertonProcess:
    days = ql.Actual365Fixed()
    curves = (flat_curve(dividend), flat_curve(rate))
    surface = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, days))
    return ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, surface)


def processes(trade: Trades) -> list[ql.BlackScholesMertonProcess]:
    """For one trade, on a clock in which it lasts a year, since QuantLib counts whole days."""
    market, years = trade.market, trade.maturity.item()
    assets = zip(trade.spot[0].tolist(), market.vol[0].tolist(), market.dividend[0].tolist())
    return [process(spot, vol * years**0.5, market.rate.item() * years, q * years) for spot, vol, q in assets]


def heston_of(numbers: Mapping[str, float]) -> Heston:
    """The market among a trade's numbers."""
    return Heston(**{field.name: numbers[field.name] for field in fields(Heston) if field.name in numbers})


def heston_process(market: Heston, spot: float, years: float = 1.0) -> ql.HestonProcess:
    """On a clock in which `years` are one, since QuantLib counts whole days."""
    curves = (flat_curve(level * years) for level in (market.rate, market.dividend))
    yearly = (years * x for x in (market.variance, market.reversion, market.mean_variance, market.vol_of_vol))
    return ql.HestonProcess(*curves, ql.QuoteHandle(ql.SimpleQuote(spot)), *yearly, market.spot_vol_corr)


def choi_baskets(trades: Trades, accuracy: float) -> list[ql.BasketOption]:
    """Ready to price, so that a timing leaves out the set-up."""
    options = []
    for trade in trades.chunks(1):
        call = ql.PlainVanillaPayoff(ql.Option.Call, trade.payoff.strike.item())
        payoff = ql.AverageBasketPayoff(call, ql.Array(trade.payoff.weights[0].tolist()))
        options.append(ql.BasketOption(payoff, ql.EuropeanExercise(TODAY + 365)))
        corr = ql.Matrix(trade.market.corr[0].tolist())
        options[-1].setPricingEngine(ql.ChoiBasketEngine(processes(trade), corr, accuracy))
    return options


def american_put(trade: Trades) -> float:
    put = ql.PlainVanillaPayoff(ql.Option.Put, trade.payoff.strike.item())
    option = ql.VanillaOption(put, ql.AmericanExercise(TODAY, TODAY + 365))
    option.setPricingEngine(ql.QdFpAmericanEngine(*processes(trade)))
    return option.NPV()


def bermudan_max_call(d: int, spot: float, n_paths: int) -> tuple[float, float]:
    """The published case by least squares, on a clock whose days put the nine dates on whole days."""
    stretch = 3 / (360 / 365)
    assets = [process(spot, 0.2 * stretch**0.5, 0.05 * stretch, 0.1 * stretch)] * d
    market = ql.StochasticProcessArray(
        assets, ql.Matrix([[float(i == j) for j in range(d)] for i in range(d)])
    )
    exercise = ql.BermudanExercise([TODAY + 40 * k for k in range(1, 10)])
    option = ql.BasketOption(ql.MaxBasketPayoff(ql.PlainVanillaPayoff(ql.Option.Call, 100)), exercise)
    option.setPricingEngine(
        ql.MCAmericanBasketEngine(
            market,
            "pseudorandom",
            timeSteps=9,
            antitheticVariate=True,
            requiredSamples=n_paths,
            seed=1,
            nCalibrationSamples=n_paths // 4,
        )
    )
    return option.NPV(), option.errorEstimate()
