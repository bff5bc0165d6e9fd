"""American calls and puts in the form whose gamma jumps at a learnt boundary."""

import shutil

import numpy as np
import pytest
import torch
from cases import HESTON_RANGES, ROOT, quick_fit

import pricing_nn as pn
from pricing_nn.evaluation.exercise import exercise_region
from pricing_nn.networks import row_jacobian
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates.free_boundary import FreeBoundarySurrogate

PUT = pn.Contract(pn.Put(), pn.American())
CALL = pn.Contract(pn.Call(), pn.American())
SIGNED_RATES = pn.GBM(pn.Range(0, 0.6), pn.Range(-0.03, 0.08), pn.Range(-0.03, 0.08))
FROM_ZERO = pn.Heston(*[pn.Range(0, 1)] * 4, pn.Range(-1, 1), SIGNED_RATES.rate, SIGNED_RATES.dividend)


def untrained(contract, market, **domain):
    torch.manual_seed(0)
    problem = pn.Problem(contract, market, **domain)
    return FreeBoundarySurrogate(problem, {"width": 6, "depth": 2, "activation": "swish"})


def trained(contract, market, steps=30):
    options = {"optimizer": {"batch_size": 600, "steps": steps}, "test_points": 8}
    return quick_fit(pn.Problem(contract, market), steps=steps, **options)


@pytest.mark.parametrize("contract", [PUT, CALL], ids=["put", "call"])
@pytest.mark.parametrize("market", [SIGNED_RATES, HESTON_RANGES], ids=["gbm", "heston"])
def test_forward_derivatives_equal_autograd(contract, market):
    surrogate = untrained(contract, market)
    trades = surrogate.training_points(40, stream(0, "test"))
    forward, backward = (row_jacobian(surrogate.network, surrogate.pde(trades, way)) for way in (True, False))
    assert forward[0].abs().max() > 1e-3
    torch.testing.assert_close(forward, backward, rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("contract", [PUT, CALL], ids=["put", "call"])
@pytest.mark.parametrize("market", [SIGNED_RATES, FROM_ZERO], ids=["gbm", "heston"])
def test_everything_is_finite_on_the_faces(contract, market):
    surrogate = untrained(contract, market, spot=pn.Range(0, 3))
    assert surrogate.pde(surrogate.training_points(500, stream(0, "test")), True)().isfinite().all()
    pricer = pn.Pricer(surrogate)
    trades = sample(pricer.problem, 500, stream(0, "test"), edges=True)
    assert (pricer.unbounded_value(trades) >= trades.payoff(trades.spot) - 0.01).all()
    for name, greek in pricer.sensitivities(trades).known.items():
        assert greek.isfinite().all(), name


def test_where_exercise_never_pays_the_price_is_blacks_with_no_boundary():
    pricer = pn.Pricer(untrained(CALL, SIGNED_RATES))
    market = {"vol": 0.2, "rate": np.array([0, 0.05, -0.01]), "dividend": np.array([0, 0, -0.02])}
    european = pn.classical_price(pn.Contract(pn.Call()), pn.GBM(**market), 1.3, 1.0).value
    assert pricer.price(spot=1.3, maturity=1, **market) == pytest.approx(european, abs=1e-10)
    assert np.isnan(pricer.exercise_boundary(maturity=1, **market)).all()


def test_gamma_jumps_at_the_boundary_by_what_exercising_earns():
    market = pn.GBM(0.3, 0.02, 0.08)
    pricer = trained(CALL, market)
    boundary = pricer.exercise_boundary(maturity=0.5, strike=100)
    greeks = pricer.greeks(spot=boundary + np.array([-1e-3, 1e-3]), maturity=0.5, strike=100)
    jump = 2 * (0.08 * boundary - 0.02 * 100) / (0.3 * boundary) ** 2
    assert greeks.gamma == pytest.approx([jump, 0], rel=0.05)
    assert greeks.delta == pytest.approx([1, 1], abs=1e-4)
    spot = (boundary + np.array([-0.5, 0.5])) / 100
    held, exercised = pn.classical_price(CALL, market, spot, 0.5).value - (spot - 1)
    assert held > 1e-6 > 1e3 * abs(exercised)
    assert pricer.exercise_boundary(maturity=0, strike=100) == pytest.approx(100)


def test_negative_rates_give_two_boundaries():
    market = pn.GBM(0.1, -0.03, -0.045)
    pricer = trained(PUT, market)
    spot = np.array([0.5, 0.65, 0.78, 0.9, 1.0])
    known = pn.classical_price(PUT, market, spot, 0.5).value
    found = pricer.price(spot=spot, maturity=0.5)
    assert found == pytest.approx(known, abs=1e-4)
    assert (found > 1 - spot + 1e-9).tolist() == [True, True, False, True, True]
    shaded = exercise_region(pricer).axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert 0.65 < shaded.min() < 0.7 and 0.9 < shaded.max() < 1


def test_ikonen_and_toivanens_put_under_heston():
    """The prices are those of data/heston_prices.jsonl, and the tolerance is 3 bp."""
    market = pn.Heston(0.0625, 0.16, 5.0, 0.9, 0.1, 0.1)
    problem = pn.Problem(pn.Contract(pn.Put(10.0), pn.American()), market, pn.Range(8, 12), 0.25)
    pricer = quick_fit(problem, steps=30, optimizer={"batch_size": 600, "steps": 30}, test_points=8)
    assert pricer.price(spot=[8, 10, 11]) == pytest.approx([2.0, 0.52003, 0.21368], abs=3e-3)
    assert 8 < pricer.exercise_boundary() < 9


def test_a_stored_pricer_gives_its_old_price():
    """Never regenerate this file."""
    pricer = pn.Pricer.load(ROOT / "tests/data/format_2/free_boundary.pricer")
    assert pricer.price(spot=1.1, maturity=1) == pytest.approx(0.129312626581, rel=1e-9)


def test_a_checkpoint_of_the_smooth_form_resumes_in_it(tmp_path, no_figures, capsys):
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(ROOT / "tests/data/format_1_runs/american.ckpt", tmp_path / "checkpoints/last.ckpt")
    problem = pn.Problem(PUT, pn.GBM(0.2, 0.06, 0.03))
    for done, steps in ((3, 4), (4, 5)):  # the second time from the checkpoint that this release wrote
        options = {"network": {"width": 4}, "test_points": 8, "progress": True}
        pricer = quick_fit(problem, steps=steps, folder=tmp_path, **options)
        assert f"{done}/{steps}" in capsys.readouterr().err
        assert pricer.surrogate.form == "american"
