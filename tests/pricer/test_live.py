"""Live pricers as users hold them. Their networks are hardly trained, so what is tested is exact in any weights."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import ROOT, trades_of
from matplotlib.figure import Figure

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.evaluation.live.references import certifying, live_points
from pricing_nn.evaluation.live.slopes import live_slopes
from pricing_nn.evaluation.metrics import rms
from pricing_nn.models import build_model
from pricing_nn.pricer.live.cells import PLACES, WAITS
from pricing_nn.problem.live.problem import over_its_life
from pricing_nn.problem.spec import from_spec, to_spec
from pricing_nn.training import Recipe, Run

pytestmark = pytest.mark.filterwarnings("ignore:POOR")

DATES = (100 / 365, 200 / 365, 1.0)
NOTE = pn.Phoenix(observation_dates=DATES, monitoring_dates=2, memory=True, elapsed=20.0)
MARKET = pn.GBM(0.3, 0.03, corr=0.5)
PROBLEM = pn.Problem(pn.Contract(NOTE), MARKET, maturity=1.0, n_assets=2)
SHORT = {
    "model": {"name": "mlp", "n_paths": 8192},
    "network": {"width": 4, "depth": 1},
    "optimizer": {"steps": 4, "batch_size": 32},
    "test_points": 16,
    "progress": False,
}
SPOTS = [0.9, 1.1]
STORED = ROOT / "tests/data/format_2/live.pricer"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    pn.fit(PROBLEM, folder=folder, **SHORT)
    return folder


@pytest.fixture(scope="module")
def pricer(folder):
    return pn.Pricer.load(folder / "model.pricer")


@pytest.fixture(scope="module")
def stored():
    """A Phoenix from a book, on two assets under local volatility."""
    return pn.Pricer.load(STORED)


def test_a_run_measures_and_reports(folder, pricer):
    metrics = json.loads((folder / "metrics.json").read_text())
    assert pricer.is_instant and pricer.problem == over_its_life(PROBLEM)
    assert 0 < metrics["reference_error_bp"] < metrics["rms_bp"] <= metrics["p99_bp"] <= metrics["max_bp"]
    assert 0 < metrics["hard_rms_bp"] <= metrics["hard_p99_bp"]
    assert metrics["poor"] and metrics["delta_rel_l2"] > 0
    page = (folder / "report.html").read_text()
    assert all(
        words in page for words in ("Error by day", "20 to 21 years since the issue", "near the barrier")
    )


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, pricer, monkeypatch):
    monkeypatch.setattr("pricing_nn.training.run.Run._conclude", lambda run, *_: run.model.finish())
    for steps in (2, 4):
        options = pn.training.TrainerOptions(steps, test_points=8, progress=False)
        run = Run(Recipe(PROBLEM, SHORT["model"], SHORT["network"], SHORT["optimizer"], options), tmp_path)
        run.execute()
    assert pn.Pricer(run.model.surrogate).price(spot=SPOTS) == pytest.approx(
        pricer.price(spot=SPOTS), abs=1e-12
    )


def test_a_checkpoint_of_the_plain_form_stays_plain(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(ROOT / "tests/data/format_1_runs/note.ckpt", tmp_path / "checkpoints/last.ckpt")
    note = pn.Problem(
        pn.Contract(pn.Autocallable(monitoring_dates=4)), pn.GBM(0.25, 0.04), pn.Range(0.8, 1.2), 2.9, 1
    )
    recipe = Recipe(note, {"name": "mlp"}, {"width": 4, "depth": 2}, {"batch_size": 64})
    assert Run(recipe, tmp_path).model.surrogate.form == "plain"


def test_what_is_left_out_is_as_on_the_first_day(pricer):
    whole = {"elapsed": 20, "maturity": 1, "knocked_in": 0, "missed_coupons": 0, "period_coupon": 0.02}
    assert pricer.price(spot=SPOTS) == pricer.price(spot=SPOTS, **whole)
    assert pricer.price(spot=[90, 110], strike=100) == pytest.approx(pricer.price(spot=SPOTS), rel=1e-12)


def test_one_call_holds_many_days(pricer):
    days = np.array([0.0, 0.3, 0.9, 1.0])
    table = pricer.price(spot=SPOTS, elapsed=20 + days[:, None], knocked_in=[0, 1])
    each = [[pricer.price(spot=SPOTS, maturity=1 - day, knocked_in=hit) for hit in (0, 1)] for day in days]
    assert table == pytest.approx(np.array(each), abs=1e-12)
    assert table[-1] == pytest.approx([1.02, 0.92])


def test_a_day_that_went_through_float32_lands_on_its_date(pricer):
    """After 16 years, a step of float32 is wider than a date."""
    for date in DATES[:2]:
        for rounded in np.nextafter(np.float32(20 + date), np.float32([0, 99])):
            called = {"spot": [1.1, 1.2], "elapsed": rounded, "missed_coupons": 2}
            assert pricer.price(**called) == pytest.approx(1.06, abs=1e-12)
            assert pricer.error(**called) == pricer.greeks(**called).theta == 0


@pytest.mark.parametrize(
    "trade, error, words",
    [
        ({"elapsed": 0.5}, pn.OutOfDomain, "elapsed is 0.5, but this pricer covers 20 to 21 years since"),
        ({"maturity": [0.5, 1.1]}, pn.OutOfDomain, "Trade 1: maturity is 1.1, .* 0 to 1 years left"),
        ({"elapsed": 20.5, "maturity": 1}, pn.InvalidInput, "add up to 21. Give only one"),
        ({"knocked_in": 0.5}, pn.InvalidInput, "knocked_in is 0.5. It is 1 if"),
        ({"missed_coupons": 9}, pn.OutOfDomain, "missed_coupons is 9, but this pricer covers 0 to 3"),
        ({"vol_change": 0.01}, pn.OutOfDomain, "vol_change is not an input"),
        ({"rate": pn.Curve([1], [0.03])}, pn.OutOfDomain, "keeps the curves"),
    ],
)
def test_a_trade_outside_is_refused_in_the_users_words(pricer, trade, error, words):
    with pytest.raises(error, match=words):
        pricer.price(spot=SPOTS, **trade)


def test_ordinary_trades_are_not_its_own(pricer):
    assert not pricer.domain.covers(trades_of(NOTE, MARKET, SPOTS, 1.0)).any()


def test_theta_is_the_slope_in_the_day(pricer):
    greeks = pricer.greeks(spot=SPOTS, elapsed=20.4)
    earlier, later = pricer.price(spot=SPOTS, elapsed=[20.4 - 1e-4, 20.4 + 1e-4])
    assert greeks.theta == pytest.approx((later - earlier) / 2e-4, rel=1e-5) and greeks.theta_error > 0
    with pytest.raises(pn.Unsupported, match="training held vol fixed"):
        greeks.vega  # noqa: B018


def test_errors_are_kept_by_the_level_and_the_wait_and_grow_with_the_coupons(pricer):
    numbered = pn.Pricer(pricer.surrogate, {"error_bars_bp": list(range(len(PLACES) * len(WAITS)))})

    def cell(worst, day, **terms):
        legs = 1.46 - 0.4 * terms.get("knocked_in", 0)
        place, wait = divmod(
            round(1e4 * numbered.error(spot=[worst, 1.3], elapsed=20 + day, **terms) / legs), 4
        )
        return PLACES[place], list(WAITS)[wait]

    assert cell(0.61, 364 / 365) == ("near the barrier", "1 day")
    assert cell(0.61, 364 / 365, knocked_in=1) == ("near another level", "1 day")
    assert cell(0.99, 95 / 365) == ("near another level", "1 week")
    assert cell(0.85, 99 / 365) == ("elsewhere", "1 day")
    assert cell(0.2, 0.1) == ("at far spots", "longer")
    usual, rich, owed = pricer.error(spot=SPOTS, period_coupon=[0.02, 0.06, 0.06], missed_coupons=[0, 0, 3])
    assert usual < rich < owed


def test_its_simulation_agrees_with_the_engines_on_a_later_day(pricer):
    estimate = pricer.monte_carlo(spot=[90, 110], strike=100, elapsed=20.4, missed_coupons=1, n_paths=2**15)
    later = replace(NOTE, missed_coupons=1, **NOTE.later_terms(1.0, 0.4))
    reference = pn.classical_price(pn.Contract(later), MARKET, SPOTS, 0.6, tolerance_bp=1)
    assert abs(estimate.value - reference.value) < estimate.error + reference.error < 2e-3


def test_references_are_refined_until_they_certify_the_error(pricer):
    problem = pricer.problem
    rough = live_points(problem, "uniform", 12, 0, "test", lambda _: 1e9)
    fine = live_points(problem, "uniform", 12, 0, "test", lambda _: 1.0, effort=2)
    off = live_points(
        problem, "uniform", 12, 0, "test", certifying(lambda _: fine.reference.value + 1.2e-3), 4
    )
    assert rms(rough.reference.stderr) > 4e-4 > rms(off.reference.stderr)
    assert ((rough.reference.value - fine.reference.value).abs() <= 1.2 * rough.reference.error + 2e-4).all()


def test_the_references_of_greeks_find_a_planted_error(pricer, monkeypatch):
    """The misses of a price that is off by a known polynomial differ by that polynomial's slopes."""
    before = live_slopes(pricer, 8, 0, "test")
    value = pricer.value
    monkeypatch.setattr(
        pricer, "value", lambda t: value(t) + t.spot.prod(1) + t.spot[:, 0] ** 2 + 3 * t.maturity
    )
    after = live_slopes(pricer, 8, 0, "test")
    assert after.reference.keys() == {"delta", "gamma", "theta"}
    for name, reference in before.reference.items():
        assert not torch.allclose(after.greeks[name], before.greeks[name], atol=0.1)
        assert torch.allclose(after.reference[name].value, reference.value, atol=1e-6)


def test_a_plot_runs_along_the_days(pricer):
    ax = pricer.plot(elapsed=pn.Range(20.1, 20.6), spot=SPOTS, ax=Figure().subplots())
    elapsed, prices = ax.lines[0].get_data()
    assert ax.get_xlabel() == "elapsed, years" and (elapsed.min(), elapsed.max()) == pytest.approx(
        (20.1, 20.6)
    )
    assert prices == pytest.approx(pricer.price(spot=SPOTS, elapsed=elapsed), abs=1e-12)


def test_a_stored_pricer_of_a_books_trade_gives_its_old_price(stored):
    assert stored.price(spot=SPOTS, elapsed=0.3, vol_change=0.01) == pytest.approx(
        1.0175290475975503, rel=1e-9
    )
    assert stored.error(spot=SPOTS) > 0
    assert from_spec(json.loads(json.dumps(to_spec(stored.problem)))) == stored.problem


def test_a_loop_over_single_trades_replays_the_same_prices(stored):
    days = np.linspace(0, 1, 9)
    each = [stored.price(spot=SPOTS, elapsed=day, vol_change=[0.01, 0.0]) for day in days]
    assert any(shortcut.recording for shortcut in stored._shortcuts.known.values())
    assert each == pytest.approx(stored.price(spot=SPOTS, elapsed=days, vol_change=[0.01, 0.0]), abs=1e-12)
    with pytest.raises(pn.OutOfDomain, match="years since the issue"):
        stored.price(spot=SPOTS, elapsed=1.5, vol_change=[0.01, 0.0])


def test_a_shift_is_never_taken_for_a_volatility(stored):
    with pytest.raises(pn.OutOfDomain, match="Give vol_change"):
        stored.price(spot=SPOTS, vol=0.02)
    with pytest.raises(pn.OutOfDomain, match=r"vol_change is .*0\.25.* covers -0\.05 to 0\.05"):
        stored.price(spot=SPOTS, vol_change=0.25)
    down, up = stored.price(spot=SPOTS, vol_change=[[-1e-5, 0], [1e-5, 0]])
    assert stored.greeks(spot=SPOTS).vega[0] == pytest.approx((up - down) / 2e-5, rel=1e-5)


def command(pricer, monkeypatch, name, *arguments):
    monkeypatch.setattr("pricing_nn.cli.imports.OwnParts.load", lambda *_: pricer)  # which takes a while
    return main([name, "live.pricer", *map(str, arguments)])


def test_info_names_the_trade_and_the_keywords(stored, monkeypatch, capsys):
    assert command(stored, monkeypatch, "info") == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("vol_change", "spot_change", "ACME, BOLT", "2026-03-02"))


def test_validate_judges_fresh_days_or_a_books_rows(pricer, monkeypatch, tmp_path, capsys):
    assert command(pricer, monkeypatch, "validate", "--points", 8, "--seed", 0) == 1
    assert "FAILED: the 99th percentile" in capsys.readouterr().out
    book = tmp_path / "book.csv"
    book.write_text(
        "product,spot,vol,corr,rate,maturity,elapsed,strike,barrier,autocall_level,coupon_barrier,period_coupon,"
        "memory,knocked_in,missed_coupons,observation_dates,monitoring_dates\n"
        "phoenix,0.9|1.1,0.3,0.5,0.03,0.02,20.98,1,0.6,1,0.7,0.02,yes,0,0,0.02,0.02\n"
    )
    assert command(pricer, monkeypatch, "validate", book, "--seed", 0, "--tolerance", 50) == 0
    assert "1 of 1 rows are in the domain" in capsys.readouterr().out


def test_a_loss_term_of_the_users_trains_it():
    def cheap(price, trade):
        return price(**trade)

    model = build_model(PROBLEM, SHORT["model"], SHORT["network"], {}, 0, cheap)
    [(name, block)] = model.terms.draw(np.random.default_rng(0))
    block().square().sum().backward()
    assert name == "cheap" and model.surrogate.network.last.weight.grad.abs().sum() > 0
