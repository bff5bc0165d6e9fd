"""Training, judging and storing a pricer under a market other than GBM."""

import json
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
import torch
from cases import CALL, CEV, ROOT, OwnHeston, quick_fit

import pricing_nn as pn
from pricing_nn.calculus import autograd_greeks, forward_residual, residual
from pricing_nn.evaluation.evidence import evaluate
from pricing_nn.evaluation.greek_errors import engine_greeks
from pricing_nn.evaluation.report import summary
from pricing_nn.models import build_model
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import PlainSurrogate
from pricing_nn.surrogates.diffusion import DiffusionSurrogate

STORED = ROOT / "tests/data/format_2/diffusion.pricer"
TINY = {"width": 4, "depth": 2, "activation": "tanh"}
VANILLA = pn.Contract(pn.Call())
HESTON = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, 0.03)


@dataclass(frozen=True)
class Lognormal(pn.Diffusion):
    """Its number has a name that GBM's has too."""

    vol: float
    rate: float = 0.03

    def drift(self, t, x):
        return self.rate[:, None] * x

    def diffusion(self, t, x):
        return (self.vol * x)[..., None]


def edited(base=CEV, **methods):
    return type(base.__name__, (base,), methods)


def untrained(problem):
    torch.manual_seed(0)
    return pn.Pricer(DiffusionSurrogate(problem, TINY))


def header(path):
    return json.loads(np.load(path)["header"].tobytes())


def test_a_pinn_learns_a_market_with_a_state():
    problem = pn.Problem(VANILLA, OwnHeston(pn.Range(0.02, 0.09)))
    pricer = quick_fit(
        problem, steps=24, test_points=8, optimizer={"batch_size": 600, "steps": 24, "resample_every": 6}
    )
    trade = {"spot": np.array([0.8, 1.0, 1.0, 1.2]), "maturity": np.array([1, 0.1, 1, 0.5])}
    variance = np.array([0.09, 0.02, 0.04, 0.06])
    heston = pn.Heston(variance, 0.05, 1.5, 0.6, -0.7, 0.03)
    exact = pn.classical_price(VANILLA, heston, **trade).value
    assert pricer.price(**trade, variance=variance) == pytest.approx(exact, abs=8e-4)
    greeks, true = pricer.greeks(**trade, variance=variance), pn.classical_greeks(VANILLA, heston, **trade)
    assert greeks.variance_slope == pytest.approx(true.variance_slope, abs=0.03)
    assert (abs(greeks.variance_slope - true.variance_slope) < greeks.variance_slope_error).all()
    with pytest.raises(pn.Unsupported, match="OwnHeston has no such number"):
        greeks.vega  # noqa: B018


@pytest.mark.parametrize("payoff", [pn.Put(), pn.AssetOrNothingCall()], ids=["kink", "jump"])
@pytest.mark.parametrize(
    "market", [CEV(power=pn.Range(0, 1)), OwnHeston(0.04), HESTON], ids=lambda m: m.name()
)
def test_the_differenced_residual_is_autograds(payoff, market):
    surrogate = untrained(pn.Problem(pn.Contract(payoff), market)).surrogate
    trades = surrogate.training_points(200, stream(0, "test"))
    unit = trades.maturity / surrogate.error_scale(trades)
    found = forward_residual(surrogate.network, surrogate.parts, trades)()
    torch.testing.assert_close(unit * found, unit * residual(surrogate, trades), rtol=1e-4, atol=1e-5)


def black_call(trades):
    spot, width = trades.spot[:, 0], trades.market.vol[:, 0] * trades.maturity.sqrt()
    upper = (spot / trades.discount()).log() / width + width / 2
    return spot * torch.special.ndtr(upper) - trades.discount() * torch.special.ndtr(upper - width)


def test_the_simulated_reference_measures_the_true_errors_of_greeks():
    def planted(trades):
        return 0.5 * trades.market.vol[:, 0] * trades.maturity * (3 * trades.spot[:, 0]).sin()

    pricer = untrained(pn.Problem(VANILLA, Lognormal(pn.Range(0.2, 0.4))))
    pricer.value = lambda trades: black_call(trades) + planted(trades)
    trades = sample(pricer.problem, 8, stream(0, "test"))
    ours = pricer.sensitivities(trades).known
    reference = engine_greeks(pricer, trades, ours, seed=0)
    true = autograd_greeks(black_call, trades, ["vol", "maturity"])
    assert reference.keys() == {"delta", "gamma", "vega", "theta"}
    for name, found in reference.items():
        assert (found.value - true[name]).norm() < 0.06 * (ours[name] - true[name]).norm(), name


def test_a_noisy_reference_hides_no_large_error_and_makes_no_exact_pricer_poor(monkeypatch):
    monkeypatch.setattr("pricing_nn.evaluation.points._STEPS_A_TRADE", 1)
    monkeypatch.setattr("pricing_nn.evaluation.evidence.greek_count", lambda *_: 0)
    pricer = untrained(pn.Problem(VANILLA, Lognormal(0.6), maturity=0.5))
    pricer.value = lambda trades: black_call(trades) + 0.01
    assert evaluate(pricer, 8).evidence["poor"]
    pricer.value = black_call
    evidence = evaluate(pricer, 8).evidence
    assert evidence["metrics"]["rms_bp"] > 3 and not evidence["poor"]


def test_a_number_named_vol_gives_the_vega():
    found = pn.classical_greeks(VANILLA, Lognormal(0.3), 1, 0.1, tolerance=10)
    assert (
        abs(found.vega - pn.classical_greeks(VANILLA, pn.GBM(0.3, 0.03), 1, 0.1).vega)
        < found.vega_error
        < 0.02
    )


def test_hestons_vega_needs_both_variances_to_be_ranges():
    span = pn.Range(0.02, 0.1)
    both = untrained(pn.Problem(VANILLA, pn.Heston(span, span, 1.5, 0.6, -0.7)))
    greeks = both.greeks(spot=1, maturity=1, variance=0.04, mean_variance=0.09)
    assert greeks.vega == pytest.approx(0.4 * greeks.variance_slope + 0.6 * greeks.mean_variance_slope)
    one = untrained(pn.Problem(VANILLA, pn.Heston(span, 0.09, 1.5, 0.6, -0.7)))
    greeks = one.greeks(spot=1, maturity=1, variance=0.04)
    assert greeks.known.keys() == {"delta", "gamma", "theta", "variance_slope"}
    assert "held mean_variance fixed" in greeks.unknown["vega"]


def test_a_rough_forward_bounds_no_price():
    reverting = edited(drift=lambda self, t, x: 2 * (1 - x))
    pricer = untrained(pn.Problem(VANILLA, reverting()))
    lower, upper = pricer.price_bounds(sample(pricer.problem, 8, stream(0, "test")))
    assert not lower.any() and upper.isinf().all()


@pytest.mark.filterwarnings("ignore:POOR")
def test_a_rule_that_no_engine_can_check_is_judged_by_its_bounds(tmp_path):
    problem = pn.Problem(pn.Contract(pn.MaxCall(), pn.Bermudan(2)), HESTON, pn.Range(0.8, 1.2), 0.25, 2)
    pn.fit(problem, "stopping", max_steps=2, test_points=8, folder=tmp_path, optimizer={"batch_size": 64})
    pricer, metrics = (
        pn.Pricer.load(tmp_path / "model.pricer"),
        json.loads((tmp_path / "metrics.json").read_text()),
    )
    assert metrics["rel_l2"] is None and metrics["lower"] < metrics["upper"] + 4 * metrics["upper_stderr"]
    assert "no engine" in summary(pricer)["reference"] and "RMSE" not in summary(pricer)
    with pytest.raises(pn.Unsupported, match="Use its bounds"):
        pricer.error(spot=[1, 1], maturity=0.25)


@pytest.mark.parametrize(
    ("model", "problem", "message"),
    [
        ({"name": "mlp"}, pn.Problem(VANILLA, CEV()), "model=mlp cannot .* under CEV. Use model=pinn"),
        (
            {"name": "hybrid"},
            pn.Problem(pn.Contract(pn.CashOrNothingCall()), HESTON),
            "under Heston. Use model=pinn",
        ),
        ({"name": "pinn", "form": "plain"}, pn.Problem(VANILLA, CEV()), "form=plain cannot learn CEV"),
        ({"name": "pinn"}, pn.Problem(pn.Contract(pn.Exchange()), HESTON), "under Heston. Use model=resnet"),
        (
            {"name": "pinn"},
            pn.Problem(pn.Contract(pn.BasketPut(), pn.American()), HESTON, n_assets=2),
            "american_basket_put under Heston.* Use model=stopping",
        ),
        (
            {"name": "pinn"},
            pn.Problem(VANILLA, edited(drift=lambda self, t, x: 0.03 * (t[:, None] > 0.9) * x)()),
            "depends on t",
        ),
    ],
)
def test_a_pair_that_cannot_work_is_refused_by_name(model, problem, message):
    with pytest.raises(pn.Unsupported, match=message):
        build_model(problem, model, {}, {}, 0)


def _unguarded(self, t, x):
    return OwnHeston.diffusion(self, t, x) + 0 * x[..., 1, None, None].sqrt()


@pytest.mark.parametrize(
    ("market", "message"),
    [
        (edited(drift=pn.Diffusion.drift)(), "has no method drift"),
        (edited(drift=lambda self, t, x: self.rate * x)(), r"drift returned shape .* rate \(n,\)"),
        (edited(diffusion=lambda self, t, x: 0.3 * x)(), r"end with \[\.\.\., None\]"),
        (edited(drift=lambda self, t, x: self.speed * x)(), "drift failed: .* no attribute 'speed'"),
        (edited(drift=lambda self, t, x: 0.03)(), "returned float"),
        (edited(drift=lambda self, t, x: x - x.mean())(), "another value in a batch"),
        (edited(OwnHeston, diffusion=_unguarded)(0.04), r"diffusion is NaN .*relu"),
        (edited(scales_with_spot=True)(), "sets scales_with_spot"),
    ],
)
def test_a_mistake_in_the_class_is_named_wherever_it_comes_in(market, message):
    for use in (
        lambda: pn.Simulator(market, 1, [1]),
        lambda: pn.classical_price(VANILLA, market, 1, 1),
        lambda: pn.fit(pn.Problem(VANILLA, market)),
    ):
        with pytest.raises(pn.InvalidInput, match=message):
            use()


def test_the_stored_file_gives_its_old_price():
    pricer = pn.Pricer.load(STORED, markets=[OwnHeston])
    assert pricer.price(spot=1.05, maturity=1, variance=0.04) == pytest.approx(0.12808567034308663, rel=1e-9)
    assert pricer.error(spot=1.05, maturity=1, variance=0.04) > 0


@pytest.mark.parametrize(
    "market",
    [
        edited(OwnHeston, drift=lambda self, t, x: OwnHeston.drift(self, t, x) * (1 + t[:, None] / 100)),
        make_dataclass("OwnHeston", [("level", float, 0.05)], bases=(OwnHeston,), frozen=True),
    ],
    ids=["its drift at later dates", "its fields"],
)
def test_an_edited_market_is_refused(market):
    with pytest.raises(pn.BadPricerFile, match="OwnHeston has changed"):
        pn.Pricer.load(STORED, markets=[market])


def test_only_what_is_new_needs_format_2(tmp_path):
    def note(elapsed):
        payoff = pn.Autocallable(monitoring_dates=4, elapsed=elapsed)
        return pn.Problem(pn.Contract(payoff), pn.GBM(0.2), maturity=1, n_assets=1)

    formats = []
    for pricer in (
        *(pn.Pricer(PlainSurrogate(problem, TINY)) for problem in (CALL, note(0.0), note(0.5))),
        untrained(pn.Problem(VANILLA, HESTON)),
    ):
        pricer.save(tmp_path / "x.pricer")
        formats.append(header(tmp_path / "x.pricer")["format"])
    assert formats == [1, 1, 2, 2]
