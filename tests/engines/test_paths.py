import itertools
from dataclasses import replace

import numpy as np
import pytest
import QuantLib as ql
import torch
from cases import basis_point, quantlib_process, rows, trade_of

import pricing_nn as pn
from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import PAYOFFS, Grid
from pricing_nn.engines import Effort
from pricing_nn.engines.closed_form import PathFormula
from pricing_nn.engines.monte_carlo import MonteCarlo

MARKET = pn.GBM(0.25, 0.08, 0.03)
TYPES = {
    "down_out": ql.Barrier.DownOut,
    "down_in": ql.Barrier.DownIn,
    "up_out": ql.Barrier.UpOut,
    "up_in": ql.Barrier.UpIn,
}


def price(payoff, spot=1.0, maturity=1.0, market=MARKET, **options):
    return pn.classical_price(pn.Contract(payoff), market, spot, maturity, **{"tolerance_bp": 1} | options)


def bound(payoff, spots, market=MARKET, d=1):
    problem = pn.Problem(pn.Contract(payoff), market, maturity=1, n_assets=d)
    return problem.bind({"spot": torch.tensor(spots, dtype=torch.float64).view(-1, d)})


@pytest.mark.parametrize(
    "row", rows(lambda row: row["product"] in PAYOFFS and PAYOFFS[row["product"]].path_dependent)
)
def test_published_prices(row):
    estimate = pn.classical_price(*trade_of(row), tolerance_bp=0.5)
    assert estimate.stderr < 0.5 * basis_point(row)
    assert abs(estimate.value - row["check"]) < 5 * estimate.stderr + row["check_tol"] + 1e-6 * basis_point(
        row
    )


@pytest.mark.parametrize(("payoff", "kind"), list(itertools.product([pn.BarrierCall, pn.BarrierPut], TYPES)))
def test_continuous_barriers_match_quantlib_by_formula_and_by_simulation(payoff, kind):
    today, process = ql.Settings.instance().evaluationDate, quantlib_process(1.0, 0.25, 0.08, 0.03)
    level = 0.9 if kind.startswith("down") else 1.15
    for strike in (0.8, 1.2):
        vanilla = ql.PlainVanillaPayoff(payoff.sign, strike)
        option = ql.BarrierOption(TYPES[kind], level, 0.3, vanilla, ql.EuropeanExercise(today + 365))
        option.setPricingEngine(ql.AnalyticBarrierEngine(process))
        # Two steps are enough, since the bridge between them is exact. The third spot is past the barrier.
        trades = bound(payoff(strike, level, kind, 0.3, "continuous", 2), [1.0, level, level**2])
        exact, simulated = PathFormula().price(trades, Effort()), MonteCarlo().price(trades, Effort(0.3))
        assert exact.value[0].item() == pytest.approx(option.NPV(), abs=1e-12)
        assert (
            (exact.value - simulated.value).abs() < 5 * simulated.stderr + 5e-6
        ).all()  # interest is first order


def test_a_breached_barrier_is_its_rebate_or_the_vanilla():
    terms = {"barrier": 0.9, "rebate": 0.02}
    for monitoring in ({"monitoring": "continuous"}, {"monitoring_dates": [0, 0.5, 1]}):
        assert price(pn.BarrierPut(**terms, **monitoring), 0.85).value == pytest.approx(0.02)
        knocked_in = price(pn.BarrierPut(**terms, **monitoring, barrier_type="down_in"), 0.85)
        assert knocked_in.value == pytest.approx(
            price(pn.Put(), 0.85).value, abs=5 * knocked_in.stderr + 1e-12
        )


@pytest.mark.parametrize("payoff", [pn.AsianCall, pn.AsianPut, pn.AsianStrikeCall, pn.AsianStrikePut])
def test_geometric_asians_by_formula_and_by_simulation(payoff):
    trades = bound(payoff(average="geometric", fixings=[0, 0.1, 0.7]), [0.9, 1.1])
    exact, simulated = PathFormula().price(trades, Effort()), MonteCarlo().price(trades, Effort(0.2))
    assert ((exact.value - simulated.value).abs() < 5 * simulated.stderr).all()


def test_simulated_greeks_are_right_across_a_barrier():
    trades = bound(pn.BarrierPut(barrier=0.75, monitoring="continuous", monitoring_dates=4), [0.9, 1.0, 1.1])
    exact, simulated = (
        PathFormula().greeks(trades, Effort()),
        MonteCarlo().greeks(trades, Effort(greek_tolerance=2)),
    )
    for name in ("delta", "gamma", "vega", "theta", "rho", "dividend_rho"):
        assert ((exact[name].value - simulated[name].value).abs() <= simulated[name].error).all(), name
        assert (simulated[name].error <= greek_aim(name, exact[name].value, trades) * 2.1).all(), name


def test_worst_of_barrier_puts_reduce_to_simpler_products():
    three = pn.GBM([0.2, 0.3, 0.25], 0.03, corr=0.5)
    always = price(pn.WorstOfBarrierPut(barrier=99, monitoring_dates=3), [1, 1.1, 0.9], market=three)
    assert always.value == pytest.approx(
        price(pn.MinPut(), [1, 1.1, 0.9], market=three).value, abs=5 * always.stderr
    )
    single = price(pn.WorstOfBarrierPut(monitoring_dates=12), [1.0], market=replace(MARKET, vol=[0.25]))
    barrier = price(pn.BarrierPut(barrier=0.7, barrier_type="down_in", monitoring_dates=12))
    assert single.value == pytest.approx(barrier.value, rel=1e-9)  # the same points


def test_the_autocallables_cash_flows():
    note = bound(pn.Autocallable(monitoring_dates=8), [1, 1], pn.GBM(0.2, 0.04), d=2)
    worst = {
        (1.0, 1.2, 1.0, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2): 1.02 * np.exp(-0.01),  # called, though it falls later
        (1.0, 1.2, 0.9, 0.5, 0.9, 0.9, 1.1, 0.2, 0.2): 1.06 * np.exp(-0.03),  # knocked in, then called
        (1.0, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 1.0): 1.08 * np.exp(-0.04),  # called at maturity
        (1.0, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.7): np.exp(-0.04),
        (1.0, 0.6, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.7): 0.7 * np.exp(-0.04),  # touched between quarters
    }
    spot = torch.tensor(list(worst), dtype=torch.float64)[:, None, :, None] + torch.tensor([0.5, 0])
    path = replace(note.path(note.grid(), torch.zeros(2, 1, 8).double()), spot=spot)
    assert note.discounted_payoff(path)[:, 0].tolist() == pytest.approx(list(worst.values()))


@pytest.mark.parametrize("name", [name for name, payoff in PAYOFFS.items() if payoff.path_dependent])
def test_degenerate_trades_are_finite(name):
    terms = {"fixings": 4, "monitoring_dates": 4, "start": 0}
    fewer = {key: value for key, value in terms.items() if key in PAYOFFS[name].__dataclass_fields__}
    spot, vol = (
        ([[0.0] * 2, [1.0] * 2], [[[0.0] * 2], [[0.2] * 2]])
        if not PAYOFFS[name].n_assets
        else ([0, 1.0], [[0], [0.2]])
    )
    # At no volatility a cliquet earns the negative rate, and a variance swap loses its strike squared.
    least = {"cliquet": -0.0102, "variance_swap": -0.0405}.get(name, 0)
    for maturity in (0, 1):
        estimate = price(PAYOFFS[name](**fewer), spot, maturity, pn.GBM(vol, -0.01), tolerance_bp=100)
        assert (estimate.value >= least).all() and np.isfinite(estimate.stderr).all()


def test_schedules_merge_into_one_grid():
    grid = Grid.of({"quarters": (0.25, 0.5), "thirds": 3, "typed": (0.16666667,)}, 0.5)
    assert grid.fractions == pytest.approx((0, 1 / 3, 1 / 2, 2 / 3, 1))
    assert grid.columns((0.16666667, 0.5)) == [1, 4]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"fixings": [0.5, 0.2]}, "0.2 after 0.5"),
        ({"fixings": [0.5, 1.5]}, "after the maturity"),
        ({"fixings": [-0.1, 1]}, "0 or more"),
        ({"fixings": 0}, "fixings is 0"),
        ({"monitoring": "continuous", "fixings": 12}, "which has no fixings"),
        ({"average": "median"}, "Unknown average"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    with pytest.raises(pn.InvalidInput, match=message):
        price(pn.AsianCall(**terms))
    with pytest.raises(pn.InvalidInput, match=message):
        pn.Problem(pn.Contract(pn.AsianCall(**terms)), MARKET, maturity=1)


@pytest.mark.parametrize(
    "contract",
    [
        lambda dates: pn.Contract(pn.AsianCall(fixings=dates, average="geometric")),
        lambda dates: pn.Contract(pn.AsianCall(fixings=dates)),
        lambda dates: pn.Contract(pn.Put(1.15), pn.Bermudan(dates)),
    ],
    ids=["formula", "simulation", "lattice"],
)
def test_theta_brings_listed_dates_nearer(contract):
    dates = np.array([0.1, 0.5, 1])
    sooner, later = (
        pn.classical_price(contract(dates + x), MARKET, 1, 1 + x, 0.01).value for x in (-0.02, 0.02)
    )
    assert pn.classical_greeks(contract(dates), MARKET, 1, 1).theta == pytest.approx(
        (sooner - later) / 0.04, rel=0.02
    )
