"""Runs on a user's own prices."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import quick_fit
from scipy.stats import norm, poisson

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.evaluation.evidence import evaluate
from pricing_nn.training import Recipe, Run

RATE = 0.03
PROBLEM = pn.Problem(pn.Contract(pn.Call()), pn.GBM(0.2, RATE))


def black_scholes(spot, maturity, vol=0.2, rate=RATE):
    width = vol * np.sqrt(maturity)
    d1 = (np.log(spot) + rate * maturity) / width + width / 2
    return spot * norm.cdf(d1) - np.exp(-rate * maturity) * norm.cdf(d1 - width)


def merton(spot, maturity, vol=0.15, intensity=0.8, mean=-0.12, size=0.15):
    """A call under lognormal jumps, as a Poisson mixture of Black-Scholes prices."""
    growth = mean + size**2 / 2
    return sum(
        poisson.pmf(jumps, intensity * np.exp(growth) * maturity)
        * black_scholes(
            spot,
            maturity,
            np.sqrt(vol**2 + jumps * size**2 / maturity),
            RATE - intensity * np.expm1(growth) + jumps * growth / maturity,
        )
        for jumps in range(12)
    )


def points(n, seed=0):
    return np.random.default_rng(seed).uniform([0.7, 0.05], [1.3, 1], (n, 2)).T


def labels(folder, spot, maturity, price, name="mlp"):
    """The model's settings, with the file as a European spreadsheet saves it, at a strike of 100."""
    table = pd.DataFrame({"Spot": 100 * spot, "Strike": 100, "Maturity": maturity, "Price": 100 * price})
    table.to_csv(folder / "quotes.csv", sep=";", decimal=",", index=False)
    return {"name": name, "labels": str(folder / "quotes.csv")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jumps")


@pytest.fixture(scope="module")
def jumps(folder):
    spot, maturity = points(1500)
    quick_fit(PROBLEM, labels(folder, spot, maturity, merton(spot, maturity)), 60, folder=folder)
    return pn.Pricer.load(folder / "model.pricer")


def test_another_models_labels_are_learnt_and_judged_on_held_out_ones(jumps, folder):
    assert not jumps.is_poor and not jumps.follows_its_market
    spot, maturity = points(1000, seed=1)
    miss = abs(jumps.price(spot=spot, maturity=maturity) - merton(spot, maturity))
    error = jumps.error(spot=spot, maturity=maturity)
    assert (miss <= error).mean() >= 0.98 and np.median(error) < 2e-4
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["reference"] == "held-out labels" and metrics["val_rms_bp"] < 1 and metrics["rms_bp"] < 1
    assert "150 held-out labels" in (folder / "report.html").read_text()
    with pytest.raises(pn.Unsupported, match="cannot check"):
        evaluate(jumps)


def test_only_its_own_derivatives_are_given_with_errors_that_cover_the_true_ones(jumps):
    spot, maturity = points(1000, seed=1)
    greeks, step = jumps.greeks(spot=spot, maturity=maturity), 1e-4
    up, down = merton(spot + step, maturity), merton(spot - step, maturity)
    true = {
        "delta": (up - down) / (2 * step),
        "gamma": (up + down - 2 * merton(spot, maturity)) / step**2,
        "theta": (merton(spot, maturity - step) - merton(spot, maturity + step)) / (2 * step),
    }
    assert greeks.known.keys() == true.keys()
    for name, value in true.items():
        assert (abs(greeks.known[name] - value) <= greeks.errors[name]).mean() >= 0.98, name
    assert np.median(greeks.delta_error) < 0.02
    with pytest.raises(pn.Unsupported, match="not GBM's prices"):
        _ = greeks.vega


def test_it_prices_only_where_its_labels_lie(jumps, tmp_path):
    with pytest.raises(pn.OutOfDomain, match=r"spot.* where its labels lie: 0\.69\d* to 1\.30"):
        jumps.price(spot=140, strike=100, maturity=0.5)
    spot, maturity = (axis.ravel() for axis in np.meshgrid(np.linspace(0.7, 1.3, 61), [0.25, 0.5, 1]))
    chain = quick_fit(PROBLEM, labels(tmp_path, spot, maturity, merton(spot, maturity)))
    assert chain.price(spot=1.005, maturity=0.5) == pytest.approx(merton(1.005, 0.5), abs=1e-4)
    with pytest.raises(pn.OutOfDomain, match=r"maturity is 0\.75.* lie: 0\.25, 0\.5, 1\."):
        chain.price(spot=1, maturity=0.75)
    greeks = chain.greeks(spot=1, maturity=0.5)
    assert greeks.known.keys() == {"delta", "gamma"}
    with pytest.raises(pn.Unsupported, match="never measured"):
        _ = greeks.delta_error


def test_gbms_bounds_do_not_clamp_another_models_prices(tmp_path):
    spot, maturity = points(600)
    with_dividends = black_scholes(spot * np.exp(-0.08 * maturity), maturity)
    pricer = quick_fit(PROBLEM, labels(tmp_path, spot, maturity, with_dividends), 40)
    price = pricer.price(spot=1.25, maturity=0.9)
    assert price < 1.25 - np.exp(-RATE * 0.9) - 0.05
    assert price == pytest.approx(black_scholes(1.25 * np.exp(-0.08 * 0.9), 0.9), abs=5e-4)


def test_labels_that_judge_neither_train_nor_choose_the_weights_even_if_repeated(tmp_path):
    spot, maturity = np.tile(points(200), 3)
    run = Run(Recipe(PROBLEM, labels(tmp_path, spot, maturity, merton(spot, maturity))))
    source, split = run.model.labels, run.foreign_labels
    used = []
    source._misses = lambda rows, *_: used.append(set(split.prices[rows].tolist()))
    source.draw(10_000, np.random.default_rng(0), "cpu")
    source.held_out("cpu")
    training, choosing, judging = *used, set(split.test.reference.value.tolist())
    assert (len(training), len(choosing), len(judging)) == (160, 20, 20)
    assert len(training | choosing | judging) == 200


@pytest.mark.parametrize(
    ("vol", "noise_bp", "follows_its_market"),
    [(0.2, 0, True), (0.2, 5, True), (0.203, 0, False), (0.203, 5, False)],
)
def test_labels_are_gbms_if_they_differ_only_by_rounding_and_noise(
    vol, noise_bp, follows_its_market, tmp_path
):
    spot, maturity = points(600)
    price = black_scholes(spot, maturity, vol) + 1e-4 * noise_bp * np.random.default_rng(1).normal(size=600)
    run = Run(Recipe(PROBLEM, labels(tmp_path, spot, maturity, price.clip(0).round(4))))
    assert (run.foreign_labels is None) == follows_its_market


def test_gbms_own_labels_give_a_gbm_pricer(tmp_path):
    spot, maturity = points(300)
    pricer = quick_fit(PROBLEM, labels(tmp_path, spot, maturity, black_scholes(spot, maturity), "hybrid"))
    assert pricer.follows_its_market and pricer.evidence["reference"] == "closed_form"
    true = pn.classical_greeks(PROBLEM.contract, PROBLEM.market, 1.45, 1).vega
    assert pricer.greeks(spot=1.45, maturity=1).vega == pytest.approx(true, rel=0.05)


def test_a_hybrid_whose_labels_contradict_its_pde_says_so(tmp_path):
    spot, maturity = points(300)
    with pytest.warns(UserWarning, match="POOR.*these labels contradict. Use model=mlp"):
        pricer = quick_fit(PROBLEM, labels(tmp_path, spot, maturity, merton(spot, maturity), "hybrid"))
    assert pricer.is_poor and not pricer.follows_its_market


def test_a_sweep_ranks_trials_on_labels_apart(tmp_path, monkeypatch, capsys, no_figures):
    monkeypatch.chdir(tmp_path)
    spot, maturity = points(300)
    labels(tmp_path, spot, maturity, merton(spot, maturity))
    tiny = (
        "asset=call model=mlp model.n_labels=300 trainer.max_steps=3 trainer.test_points=16 network.width=4"
    )
    assert main(["train", "-m", *tiny.split(), "model.labels=engine,quotes.csv"]) == 0
    ranks = [line.split()[:2] for line in capsys.readouterr().out.splitlines() if line.startswith("    1 ")]
    assert ranks == [["1", "engines"], ["1", "held-out"]]


def test_faulty_files_are_named(tmp_path):
    spot, maturity = points(50)
    with pytest.raises(pn.InvalidInput, match=r"quotes.csv line \d+: maturity is"):
        quick_fit(PROBLEM, labels(tmp_path, spot, maturity + 0.5, spot))
    with pytest.raises(pn.InvalidInput, match="2 different trade"):
        quick_fit(PROBLEM, labels(tmp_path, spot[[0, 1, 1]], maturity[[0, 1, 1]], spot[:3]))


def test_a_run_does_not_continue_on_other_labels(jumps, folder):
    spot, maturity = points(1500, seed=2)
    with pytest.raises(pn.InvalidInput, match="different file of labels"):
        quick_fit(PROBLEM, labels(folder, spot, maturity, merton(spot, maturity)), 60, folder=folder)
