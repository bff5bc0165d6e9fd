"""`model=resnet` and `model=stopping` under Heston, and under a user's own diffusion."""

import math
from dataclasses import dataclass, replace

import pretend_cuda
import pytest
import QuantLib as ql
import torch
from cases import ROOT, recipe_for

import pricing_nn as pn
from pricing_nn.models import build_model
from pricing_nn.problem import sample, stream
from pricing_nn.simulation import Noise
from pricing_nn.surrogates.walk import Walk, next_date, walk

STORED = ROOT / "tests/data/format_2"
HESTON = pn.Heston(
    0.04, 0.04, 1.5, 0.6, -0.7, rate=0.04, dividend=0.015, corr=0.4
)  # Feller's condition fails
UNLIKE = pn.Heston([0, 0.04, 0.2], [0.05, 0.04, 0.1], [3, 0, 1], [1, 0.5, 0], [-1, 0.6, 0], 0.05, 0.01, 0.4)


@dataclass(frozen=True)
class SharedVol(pn.Diffusion):
    """Two assets with one mean-reverting log volatility."""

    log_vol: float = -1.5
    rate: float = 0.02
    states = ("log_vol",)

    def drift(self, t, x):
        return torch.cat([self.rate[:, None] * x[..., :2], -2 * (x[..., 2:] + 1.5)], -1)

    def diffusion(self, t, x):
        sizes = torch.cat([x[..., :2] * x[..., 2:].exp(), torch.ones_like(x[..., 2:])], -1)
        return sizes[..., None] * x.new_tensor([[1, 0, 0], [0.6, 0.8, 0], [-0.6, 0, 0.8]])


@dataclass(frozen=True)
class FadingVol(pn.Diffusion):
    """Black's formula prices it, and Euler's steps overstate its variance."""

    first_vol: float = 0.6
    rate: float = 0.0

    def drift(self, t, x):
        return self.rate[:, None] * x

    def diffusion(self, t, x):
        return ((self.first_vol * torch.exp(-4 * t))[:, None] * x)[..., None]


FADED_PUT = math.erf(0.6 * math.sqrt(-math.expm1(-8) / 8) / math.sqrt(8))  # at the money, for a year


def model_for(payoff, market, d=1, exercise=None, maturity=1.0, width=8, optimizer=None, **options):
    contract = pn.Contract(payoff, exercise) if exercise else pn.Contract(payoff)
    problem = pn.Problem(contract, market, pn.Range(0.8, 1.2), maturity, d)
    torch.manual_seed(0)
    name = "stopping" if exercise else "resnet"
    return build_model(problem, {"name": name} | options, {"width": width}, optimizer or {}, 0)


def trained(model, steps, n_trades):
    """On a few batches, without the evidence of a whole run."""
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    trades, walked = model.simulate(32 * n_trades, stream(0, "test"))
    for step in range(steps):
        rows = slice(step % 32 * n_trades, (step % 32 + 1) * n_trades)
        batch = (trades[rows], walked.of_trades(rows))
        batch += (torch.tensor([0]),) if model.name == "resnet" else ()
        optimizer.zero_grad()
        sum(loss for _, loss in model.losses(batch)).backward()
        optimizer.step()
        schedule.step()
    return pn.Pricer(model.surrogate)


def has_mean_zero(values, unseen=1e-9):
    """`unseen` is the size of an event so rare that no path need meet it."""
    return (values.mean(0).abs() <= 4.5 * (values.std(0) / len(values) ** 0.5 + unseen / len(values))).all()


@pytest.mark.parametrize("asset", ["asian_call", "autocallable", "american_put", "bermudan_max_call"])
def test_heston_replaces_an_assets_own_market(asset):
    market = recipe_for(f"asset={asset}", "market=heston").problem.market
    assert type(market) is pn.Heston and market.vol_of_vol == 0.6


@pytest.mark.parametrize(
    ("payoff", "market", "d", "options"),
    [
        (pn.AsianCall(fixings=4), HESTON, 1, {}),
        (pn.Autocallable(monitoring_dates=4), UNLIKE, 3, {}),
        (pn.BasketCall(), UNLIKE, 3, {"steps": 4}),
        (pn.WorstOfBarrierPut(monitoring_dates=4), SharedVol(), 2, {}),
        (pn.BarrierCall(monitoring_dates=(0.1, 0.3, 0.35)), FadingVol(), 1, {}),
    ],
)
def test_every_move_has_mean_zero_and_no_feature_sees_the_future(payoff, market, d, options):
    surrogate = model_for(payoff, market, d, **options).surrogate
    trades, grid = sample(surrogate.problem, 1, stream(0, "test")), surrogate.grid
    normals = Noise(trades.n_drivers, grid, trades.spot, stream(0, "test")).draw(6000)
    steps = surrogate.simulate(trades, normals)[1]
    for move in steps.moves:  # a jump's move is 0.1
        assert has_mean_zero(move, 0.1) and has_mean_zero(move * steps.features[-1], 0.1)

    second_date = grid.fine_columns[2]
    changed = torch.cat([normals[:, :50, :second_date], -normals[:, :50, second_date:]], 2)
    for before, after in zip(steps.features, surrogate.simulate(trades, changed)[1].features):
        torch.testing.assert_close(before.expand(6000, 1, 4)[:50, :, :3], after.expand(50, 1, 4)[..., :3])


def test_the_control_divides_the_variance_and_keeps_the_price():
    true, tolerance = 5.007235, 0.0009  # heston_exotics-018 in data/heston_prices.jsonl
    pricer = trained(model_for(pn.AsianCall(fixings=12), HESTON, maturity=360 / 365, width=16), 150, 16)
    trade = {"spot": 100, "strike": 100, "n_paths": 8192}
    ours, plain = pricer.monte_carlo(**trade), pricer.monte_carlo(**trade, control=False)
    assert plain.stderr > 5 * ours.stderr
    assert abs(ours.value - true) < ours.error + tolerance
    assert pricer.price(spot=100, strike=100) == pytest.approx(true, abs=1)


def test_the_error_counts_the_bias_of_the_steps_and_a_tolerance_refines_them():
    pricer = pn.Pricer(model_for(pn.Put(), FadingVol(), steps=2).surrogate)
    how = {"spot": 1, "control": False, "sampling": "sobol"}
    rough = pricer.monte_carlo(n_paths=2**13, **how)
    assert 0.003 < rough.value - FADED_PUT < rough.error < 0.006
    fine = pricer.monte_carlo(tolerance_bp=7, **how)
    assert abs(fine.value - FADED_PUT) < fine.error < 0.003


def test_a_tolerance_below_the_bias_of_the_finest_steps_is_said(monkeypatch):
    monkeypatch.setattr("pricing_nn.pricer.step_bias.MOST_HALVINGS", 0)
    pricer = pn.Pricer(model_for(pn.Put(), FadingVol(), steps=2).surrogate)
    with pytest.warns(UserWarning, match="bias of the finest steps"):
        estimate = pricer.monte_carlo(spot=1, control=False, sampling="sobol", tolerance_bp=1)
    assert abs(estimate.value - FADED_PUT) < estimate.error


@pytest.mark.parametrize(("market", "d"), [(UNLIKE, 3), (SharedVol(), 2), (FadingVol(), 1)])
def test_the_duals_inner_step_is_the_outer_paths_own_and_its_control_has_mean_zero(market, d):
    rule = (
        model_for(pn.MaxCall(), market, d, pn.Bermudan((0.1, 0.3)), 0.5)
        .surrogate.double()
        .requires_grad_(False)
    )
    trade, grid, dates = sample(rule.problem, 1, stream(0, "test")), rule.grid, slice(1, 2)
    normals = Noise(trade.n_drivers, grid, trade.spot, stream(0, "test")).draw(8000)
    first, last = grid.fine_columns[1:3]
    normals[..., :first] = 0.1  # so that all paths begin the second period at one state
    outer = walk(trade, grid, normals).state
    here, totals = outer[:1, :, dates], torch.randn(8000, 1, 1, trade.n_drivers, dtype=torch.float64)
    inner, shocks = next_date(trade, grid, 1, here, totals, stream(0, "inner"))
    assert last - first > 1
    for power in (1, 2):
        assert has_mean_zero((inner - here) ** power - (outer[:, :, 2:3] - here) ** power)
    rule.network.head.weight *= 30
    assert has_mean_zero(rule.control(trade, rule.outlook(trade, here, dates), here, inner, shocks, dates))


def quantlib_bermudan_put(market, days):
    """Struck at a spot of 1."""
    today, count = ql.Settings.instance().evaluationDate, ql.Actual365Fixed()
    curves = [
        ql.YieldTermStructureHandle(ql.FlatForward(today, r, count)) for r in (market.rate, market.dividend)
    ]
    numbers = market.variance, market.reversion, market.mean_variance, market.vol_of_vol, market.spot_vol_corr
    process = ql.HestonProcess(*curves, ql.QuoteHandle(ql.SimpleQuote(1.0)), *numbers)
    option = ql.VanillaOption(
        ql.PlainVanillaPayoff(ql.Option.Put, 1.0), ql.BermudanExercise([today + k for k in days])
    )
    option.setPricingEngine(ql.FdHestonVanillaEngine(ql.HestonModel(process), 50, 100, 40))
    return option.NPV()


def test_trained_bounds_bracket_quantlibs_bermudan_and_the_rule_sees_the_variance():
    market = replace(HESTON, rate=0.08)
    true = quantlib_bermudan_put(market, range(73, 366, 73))
    pricer = trained(model_for(pn.Put(), market, exercise=pn.Bermudan(5), width=16), 400, 128)
    lower, upper = pricer.bounds(spot=1, n_paths=2**14)
    assert lower.value - lower.error < true < upper.value + upper.error
    assert upper.value - lower.value < 0.06 * true

    rule, dates = pricer.surrogate, slice(2, 3)
    trade = sample(pricer.problem, 1, stream(0, "test"))
    calm_and_wild = torch.tensor([[0.88, 0.005], [0.88, 0.2]], dtype=torch.float64)[:, None, None]
    stops = rule.stops(rule.claim(trade, calm_and_wild), rule.holding(trade, calm_and_wild, dates), dates)
    assert stops.flatten().tolist() == [True, False]


def test_bounds_count_the_bias_of_the_steps():
    """With one date the option is a European, and the upper bound has almost no noise."""
    pricer = pn.Pricer(model_for(pn.Put(), FadingVol(), exercise=pn.Bermudan(1)).surrogate)
    lower, upper = pricer.bounds(spot=1, n_paths=2**15)
    assert lower.value - FADED_PUT > 0.002
    assert lower.value - lower.error < FADED_PUT and upper.value - upper.error < FADED_PUT


def test_untrained_bounds_on_two_assets_hold_where_heston_is_gbm():
    still = pn.Heston(0.04, 0.04, 1, 0, 0, rate=0.05, dividend=0.1)
    pricer = pn.Pricer(model_for(pn.MaxCall(), still, 2, pn.Bermudan(9), 3.0).surrogate)
    lower, upper = pricer.bounds(spot=[100, 100], strike=100, n_paths=2**12)
    assert (
        5 < lower.value + lower.error < 13.902 < upper.value + upper.error < 30
    )  # see test_early_exercise.py


def test_a_batch_follows_from_the_step_though_it_is_simulated_with_others(monkeypatch):
    def batch_at(model, step):
        monkeypatch.setattr(type(model), "global_step", step)
        return model.draw(8, stream(step, "test"))[1].state

    unbroken, resumed = (model_for(pn.Put(), HESTON, exercise=pn.Bermudan(2)) for _ in range(2))
    batches = [batch_at(unbroken, step) for step in (0, 1, 33, 34)]
    assert torch.equal(batch_at(resumed, 34), batches[-1])
    assert len({batch.sum().item() for batch in batches}) == 4


@pytest.mark.parametrize(
    ("payoff", "exercise"), [(pn.Autocallable(monitoring_dates=4), None), (pn.MinPut(), pn.Bermudan(2))]
)
def test_ranges_of_the_market_train_and_simulate_on_the_card(payoff, exercise, monkeypatch):
    ranges = replace(UNLIKE, variance=pn.Range(0, 0.2), vol_of_vol=pn.Range(0, 1), corr=pn.Range(0, 0.5))
    with pretend_cuda.install(monkeypatch):
        model = model_for(payoff, ranges, 3, exercise, maturity=0.25).to("cuda")
        loss = sum(piece for _, piece in model.losses(model.draw(16, stream(0, "test"))))
        slopes = torch.cat([slope.flatten() for slope in torch.autograd.grad(loss, list(model.parameters()))])
        assert slopes.is_cuda and slopes.isfinite().all() and slopes.any()

        pricer = pn.Pricer(model.surrogate)
        trade = {"spot": torch.ones(3, device="cuda"), "variance": 0.0, "vol_of_vol": 0.5, "corr": 0.2}
        estimate = (
            pricer.bounds(**trade, n_paths=64)[1] if exercise else pricer.monte_carlo(**trade, n_paths=64)
        )
        assert estimate.value.is_cuda and estimate.error.isfinite().all()


def test_at_expiry_the_greeks_are_the_payoffs():
    pricer = pn.Pricer(model_for(pn.AsianCall(fixings=2), HESTON, maturity=pn.Range(0, 1)).surrogate)
    greeks = pricer.greeks(spot=1.1, maturity=0)
    assert (greeks.delta, greeks.gamma) == pytest.approx((1, 0))


def test_what_only_gbm_can_do_is_refused():
    with pytest.raises(pn.Unsupported, match=r"barrier_call.* under Heston"):
        model_for(pn.BarrierCall(monitoring="continuous"), HESTON)
    with pytest.raises(pn.Unsupported, match=r"model\.observe .* under Heston"):
        model_for(pn.Call(), HESTON, observe=3)


def made_up_walk(surrogate):
    """Two spots and their variances, from no scheme and no random generator, since those may change."""
    shape = (1, 1, surrogate.grid.n_steps + 1, 4)
    noise = torch.arange(math.prod(shape), dtype=torch.float64).square().sin().view(shape)
    state = noise.new_tensor([0.9, 0.85, 0.04, 0.06]) * (0.1 * noise).exp()
    trade = surrogate.problem.bind({"spot": state[0, :, 0, :2]})
    return trade, Walk(state, noise[:, :, 1:])


def test_a_stored_regression_gives_its_old_price_and_control():
    """Never regenerate this file, or the next."""
    pricer = pn.Pricer.load(STORED / "diffusion_regression.pricer")
    assert pricer.price(spot=[1.05, 0.95]) == pytest.approx(0.917129598128, rel=1e-9)
    controlled = pricer.surrogate.less_control(*made_up_walk(pricer.surrogate))
    assert controlled.item() == pytest.approx(0.90461858562, rel=1e-9)


def test_a_stored_rule_gives_its_old_price_and_control():
    pricer = pn.Pricer.load(STORED / "diffusion_stopping.pricer")
    assert pricer.price(spot=[1.05, 0.95]) == pytest.approx(0.150502988062, rel=1e-9)
    rule, dates = pricer.surrogate, slice(pricer.surrogate.grid.n_steps)
    trade, walked = made_up_walk(rule)
    before, after = walked.state[:, :, :-1], walked.state[:, :, 1:]
    control = rule.control(trade, rule.outlook(trade, before, dates), before, after, walked.shocks, dates)
    assert control.sum().item() == pytest.approx(-0.0443566250941, rel=1e-7)
