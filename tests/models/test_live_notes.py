"""The live form of notes: its legs against the ordinary engines, what it has built in, and its training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal, norm

import pricing_nn as pn
from pricing_nn.books.history.base import dates_left
from pricing_nn.engines.live import simulate_legs
from pricing_nn.models import build_model
from pricing_nn.models.warm_start import WarmStart
from pricing_nn.optim.soap import SOAP
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.problem import stream
from pricing_nn.problem.live.blocks import draw_block
from pricing_nn.problem.live.problem import over_its_life
from pricing_nn.problem.live.sharing import block_of
from pricing_nn.surrogates import LiveSurrogate
from pricing_nn.surrogates.live.parts import Copula

DAILY = tuple(day / 365 for day in range(1, 366) if day % 7 not in (5, 6))
DATES = {"observation_dates": (0.25, 0.5, 0.75, 1.0), "monitoring_dates": DAILY}
MARKET = pn.GBM(vol=[0.2, 0.35], rate=0.04, dividend=[0.03, 0.0], corr=0.5)
AUTOCALLABLE = pn.Autocallable(coupon=0.1, barrier=0.7, elapsed=0.5, **DATES)
PHOENIX = pn.Phoenix(
    period_coupon=0.03,
    coupon_barrier=0.85,
    autocall_level=[1.1, 1.05, 1, 0.95],
    barrier=0.7,
    memory=True,
    **DATES,
)
NOTES = [
    AUTOCALLABLE,
    PHOENIX,
    replace(PHOENIX, memory=False),
    pn.ReverseConvertible(barrier=0.7, **DATES),
    pn.WorstOfBarrierPut(barrier=0.7, monitoring_dates=DAILY),
]
SPOTS = [[0.73, 1.2], [0.9, 0.84], [1.06, 1.12], [1.3, 0.69]]


def live(payoff, market=MARKET, n_assets=2):
    return over_its_life(pn.Problem(pn.Contract(payoff), market, maturity=1.0, n_assets=n_assets))


def trades_on(problem, day, spots, **given):
    numbers = {name: problem.first_day[name] for name in problem.spans} | given | {"maturity": 1 - day}
    values = {name: torch.full([len(spots)], value, dtype=torch.float64) for name, value in numbers.items()}
    return problem.bind(values | {"spot": torch.tensor(spots, dtype=torch.float64)})


def untrained(problem):
    """With large random weights: what is built in must hold whatever they are."""
    torch.manual_seed(0)
    surrogate = LiveSurrogate(problem, {"width": 8, "depth": 2, "activation": "swish"}).double()
    torch.nn.init.normal_(surrogate.network.last.weight, std=0.3)
    return surrogate.requires_grad_(False)


@pytest.mark.parametrize("payoff", NOTES)
@pytest.mark.parametrize(("day", "knocked_in"), [(0.5, 0.0), (0.61, 1.0)])
def test_the_legs_add_up_to_the_engines_price_of_the_aged_note(payoff, day, knocked_in):
    memory = {"knocked_in": knocked_in} | ({"missed_coupons": 2.0} if isinstance(payoff, pn.Phoenix) else {})
    found = mean_of(simulated_prices(block_of(trades_on(live(payoff), day, SPOTS, **memory)), 2**13, 0, 0))
    aged = replace(payoff, **payoff.later_terms(1.0, day) | memory)
    expected = pn.classical_price(pn.Contract(aged), MARKET, SPOTS, 1 - day, tolerance_bp=5)
    assert (
        np.abs(found.value.numpy() - expected.value) <= 4 * found.stderr.numpy() + expected.error + 1e-6
    ).all()
    assert found.stderr.max() < 15e-4


def test_long_steps_do_not_bias_a_daily_barrier():
    """With a strong drift and a start beside the barrier, against the exact recursion on one asset."""
    payoff = pn.WorstOfBarrierPut(barrier=0.7, monitoring_dates=DAILY)
    market = pn.GBM(vol=0.3, rate=0.0, dividend=0.06)
    spots = [[0.705], [0.72], [0.76]]
    found = mean_of(
        simulated_prices(block_of(trades_on(live(payoff, market, 1), 0.87, spots)), 2**19, 0, 0, 1)
    )
    put = pn.BarrierPut(1.0, 0.7, "down_in", monitoring_dates=dates_left(DAILY, 1.0, 0.87))
    expected = pn.classical_price(pn.Contract(put), market, np.ravel(spots), 0.13)
    assert found.stderr.max() < 1.2e-4
    assert found.value.numpy() == pytest.approx(expected.value, abs=3e-4)


def test_a_block_prices_each_trade_as_it_would_be_alone():
    ranged = pn.GBM(vol=pn.Range(0.1, 0.4), rate=pn.Range(0, 0.05), corr=pn.Range(0, 0.8))
    problem = live(replace(PHOENIX, barrier=pn.Range(0.5, 0.8)), ranged)
    block = draw_block(problem, stream(1, "block"), "uniform", 20)
    together = simulate_legs(block, 512, 0, 0)[0]
    for row in (0, 7, 19):
        alone = simulate_legs(block_of(block.trades()[row : row + 1]), 512, 0, 0)[0]
        assert alone[0].numpy() == pytest.approx(together[row].numpy(), abs=1e-5)


def test_like_assets_have_like_greeks_and_unlike_ones_do_not():
    market = pn.GBM(vol=[0.25, 0.25, 0.3], rate=0.03, corr=[[1, 0.6, 0.3], [0.6, 1, 0.3], [0.3, 0.3, 1]])
    problem = live(PHOENIX, market, 3)
    trades = trades_on(problem, 0.4, [[0.9, 0.9, 0.9], [0.8, 1.0, 0.9], [1.0, 0.8, 0.9]])
    prices = untrained(problem)(trades.with_values(spot=trades.spot.requires_grad_()))
    [deltas] = torch.autograd.grad(prices.sum(), trades.spot)
    assert prices[1].item() == pytest.approx(prices[2].item(), abs=1e-12)
    assert deltas[0, 0].item() == pytest.approx(deltas[0, 1].item(), abs=1e-12)
    assert abs(deltas[0, 0] - deltas[0, 2]) > 1e-3


def test_what_is_settled_needs_no_training():
    problem = live(PHOENIX)
    price = untrained(problem)
    at_maturity = trades_on(problem, 1.0, [[0.9, 0.86], [0.8, 1.0], [0.6, 1.0]], missed_coupons=2.0)
    assert price(at_maturity).tolist() == pytest.approx([1.09, 1.0, 0.6])
    assert price(trades_on(problem, 0.5, [[1.05, 1.2]], missed_coupons=1.0)).item() == pytest.approx(1.06)
    sure_of_a_call = trades_on(problem, 0.5 - 1 / 365, [[1.3, 1.4]], missed_coupons=1.0)
    assert price(sure_of_a_call).item() == pytest.approx(1.06 * np.exp(-0.04 / 365), abs=1e-6)
    hit_today = [trades_on(problem, DAILY[100], [[0.69, 1.0]], knocked_in=state) for state in (0.0, 1.0)]
    assert price(hit_today[0]).item() == pytest.approx(price(hit_today[1]).item(), abs=1e-12)


def test_the_price_is_linear_in_the_coupon():
    problem = live(AUTOCALLABLE)
    price = untrained(problem)
    low, middle, high = (price(trades_on(problem, 0.1, SPOTS, coupon=coupon)) for coupon in (0.0, 0.3, 0.9))
    assert (high - low).numpy() == pytest.approx(3 * (middle - low).numpy(), abs=1e-12)
    assert (high - low).abs().min() > 1e-3


@pytest.fixture(scope="module")
def short_note():
    payoff = pn.Autocallable(barrier=0.7, observation_dates=(0.25, 0.5), monitoring_dates=(0.5,))
    problem = pn.Problem(pn.Contract(payoff), pn.GBM(vol=0.25, rate=0.03), maturity=0.5, n_assets=1)
    model = {"name": "mlp", "n_paths": 300_000}
    optimizer = {"steps": 300, "batch_size": 256}
    return problem, pn.fit(problem, model, optimizer=optimizer, test_points=64, progress=False)


def test_a_short_run_is_near_the_engines(short_note):
    problem, pricer = short_note
    spots = np.linspace(0.6, 1.1, 6)[:, None]
    expected = pn.classical_price(problem.contract, problem.market, spots, 0.5, tolerance_bp=1)
    assert pricer.price(spot=spots) == pytest.approx(expected.value, abs=25e-4)


def test_a_warm_start_takes_the_weights_and_most_of_the_noise(short_note):
    problem, pricer = short_note
    moved = replace(problem, market=pn.GBM(vol=0.255, rate=0.031))
    model = build_model(moved, {"name": "mlp", "start_from": pricer}, {}, {}, 0)
    assert torch.equal(model.surrogate.network.last.weight, pricer.surrogate.network.last.weight.float())

    start = WarmStart(pricer, model.problem)
    start.is_good = True
    block = draw_block(model.problem, stream(3, "block"), "uniform", 48)
    exact = simulate_legs(block, 2**15, 9, 0)[0]
    plain = torch.stack([simulate_legs(block, 64, 0, key)[0] for key in range(4)])
    controlled = plain - torch.stack(
        [start.noise(model.surrogate.outlook, block, 64, 0, key) for key in range(4)]
    )
    assert (controlled - exact).norm() < 0.6 * (plain - exact).norm()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_assets": 2}, "on 1 asset"),
        (
            {"contract": pn.Contract(pn.Autocallable(observation_dates=(0.2, 0.5)))},
            "observation_dates differ",
        ),
    ],
)
def test_a_warm_start_from_another_trade_is_refused(short_note, change, cause):
    problem, pricer = short_note
    with pytest.raises(pn.InvalidInput, match=cause):
        build_model(replace(problem, **change), {"name": "mlp", "start_from": pricer}, {}, {}, 0)


def test_soap_solves_a_badly_conditioned_fit_that_adam_cannot():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = torch.randn(64, 8, generator=generator) * torch.logspace(0, -2, 8) @ rotation
    truth = torch.randn(8, 4, generator=generator)

    def miss(optimizer):
        weight = torch.zeros(8, 4, requires_grad=True)
        stepper = optimizer([weight], 0.05)
        for step in range(400):
            stepper.param_groups[0]["lr"] = 0.05 * (1 - step / 400)
            stepper.zero_grad()
            (inputs @ (weight - truth)).square().mean().backward()
            stepper.step()
        return (weight - truth).norm()

    assert miss(SOAP) < 0.1 * miss(torch.optim.Adam)


@pytest.mark.parametrize(
    ("pairs", "tolerance"), [((0.55, 0.45, 0.6), 0.001), ((0.8, 0.1, 0.3), 0.01), ((-0.3, 0.4, 0.0), 0.01)]
)
def test_the_joint_chance_is_near_the_trivariate_normals(pairs, tolerance):
    """It is only a base for the network, and is coarser where one factor explains the correlations badly."""
    a, b, c = pairs
    corr = np.array([[1, a, b], [a, 1, c], [b, c, 1]])
    z = np.random.default_rng(0).normal(0.5, 1, (12, 3))
    found = Copula.of(torch.from_numpy(corr)[None]).joint(torch.from_numpy(norm.cdf(z)))[:, 0]
    assert found.numpy() == pytest.approx(multivariate_normal(cov=corr, seed=0).cdf(z), abs=tolerance)
