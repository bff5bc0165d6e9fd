"""Plots, displays, the history and the example notebook."""

import json
from dataclasses import dataclass

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import CALL, RANGES, ROOT, OwnHeston, quick_fit
from doc_examples import code

import pricing_nn as pn
from pricing_nn.pricer.history import MOST_ROWS, thin
from pricing_nn.pricer.labelled_domain import ROUNDING
from pricing_nn.surrogates.plain import PlainSurrogate

matplotlib.use("agg")
STORED = sorted(ROOT.glob("tests/data/format_*/*.pricer"))


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


def untrained(problem, evidence=None, origin=None):
    return pn.Pricer(
        PlainSurrogate(problem, {"width": 4, "depth": 1, "activation": "tanh"}), evidence, origin
    )


def drawn(ax, number=0):
    x, y = ax.lines[number].get_data()
    return x[np.isfinite(y)], y[np.isfinite(y)]


def band_at(ax, x):
    corners = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_a_price_is_drawn_in_the_users_money_with_its_error(call_pricer):
    ax = call_pricer.plot(strike=100, maturity=[0.25, 1])
    spot, price = drawn(ax, 1)
    assert (spot[0], spot[-1]) == (0, 500) and len(plt.get_fignums()) == 1
    assert price == pytest.approx(call_pricer.price(spot=spot, strike=100, maturity=1))
    trade = {"spot": spot[40], "strike": 100, "maturity": 0.25}
    error = call_pricer.error(**trade)
    assert band_at(ax, spot[40]) == pytest.approx(call_pricer.price(**trade) + np.array([-error, error]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["maturity 0.25", "maturity 1"]


def test_the_smile_of_black_scholes_is_flat_within_its_band(call_pricer):
    ax = call_pricer.plot("smile", spot=100)
    strike, vol = drawn(ax)
    assert strike[0] < 85 and strike[-1] > 120
    terms = {"spot": 100, "strike": strike, "maturity": 0.5}
    assert vol == pytest.approx(pn.implied_vol(call_pricer.price(**terms), rate=0.03, **terms))
    assert all(low < 0.3 < high for low, high in (band_at(ax, x) for x in strike[::10]))


def test_a_greek_of_one_asset_or_of_all(exchange_pricer):
    vol, vega = drawn(exchange_pricer.plot("vega", "vol", asset=1, spot=[100, 90], vol=[0.2, 0.4]))
    vols = np.stack([np.full_like(vol, 0.2), vol], 1)
    assert vega == pytest.approx(exchange_pricer.greeks(spot=[100, 90], vol=vols, maturity=0.5).vega[:, 1])
    # With no strike, the price is proportional to the spots.
    spot, delta = drawn(exchange_pricer.plot("delta", asset="all", spot=pn.Range(80, 120)))
    assert (spot[0], spot[-1]) == (80, 120)
    assert delta == pytest.approx(exchange_pricer.price(spot=1, vol=0.3, maturity=0.5))


def test_every_input_can_be_the_axis():
    contract = pn.Contract(pn.BasketCall(weights=pn.Range(0.1, 0.6)))
    pricer = untrained(pn.Problem(contract, RANGES, n_assets=3))
    _, ax = plt.subplots()
    for number, (name, span) in enumerate(pricer.problem.ranges.items()):
        x, _ = drawn(pricer.plot("price", name, ax=ax), number)
        assert (x[0], x[-1]) == pytest.approx((span.low, span.high))
    assert not ax.collections and ax.get_legend().get_title().get_text() == "error not measured"
    strike, _ = drawn(pricer.plot(strike=pn.Range(70, 190)))
    assert (strike[0], strike[-1]) == (70, 190)


def test_a_pricer_of_labels_is_drawn_only_where_they_lie():
    reach = {"label_spans": {"spot": [0.8, 1.2], "maturity": [0.123, 0.9]}}
    pricer = untrained(CALL, reach | {"label_gaps": {"maturity": [[0.123, 0.9]]}})
    spot, _ = drawn(pricer.plot())
    assert (spot[0], spot[-1]) == pytest.approx((0.8, 1.2), abs=1e-3) and len(spot) > 150
    ax = pricer.plot(along="maturity")
    maturity, _ = drawn(ax)
    assert {0.123, 0.9} <= set(maturity) and ax.lines[0].get_marker() == "o"
    assert abs(maturity[:, None] - [0.123, 0.9]).min(1).max() <= ROUNDING  # which the domain forgives
    assert "0.123, 0.9" in repr(pricer)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"what": "vanna"}, pn.InvalidInput, "price, smile, delta"),
        ({"along": "sigma"}, pn.InvalidInput, "Unknown input 'sigma'"),
        ({"along": "vol"}, pn.OutOfDomain, "held vol fixed"),
        ({"maturity": 7}, pn.OutOfDomain, "^maturity is 7"),
        ({"spot": 100}, pn.OutOfDomain, "is 100"),
        ({"spot": pn.Range(1, 6)}, pn.OutOfDomain, "is 6"),
        ({"maturity": np.linspace(0, 1, 50)}, pn.InvalidInput, "50 curves"),
        ({"asset": 1}, pn.InvalidInput, "asset is 1"),
        ({"what": "smile", "maturity": 0}, pn.Unsupported, "no smile"),
    ],
)
def test_a_refused_plot_leaves_no_figure(call_pricer, arguments, error, message):
    with pytest.raises(error, match=message):
        call_pricer.plot(**arguments)
    assert not plt.get_fignums()


def test_an_exchange_has_no_smile(exchange_pricer):
    with pytest.raises(pn.Unsupported, match="exchange has no smile"):
        exchange_pricer.plot("smile")


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_every_stored_pricer_is_drawn_and_displayed(path):
    pricer = pn.Pricer.load(path, markets=[OwnHeston])
    ax = pricer.plot()
    assert len(drawn(ax)[0]) > 20
    for words in (repr(pricer), pricer._repr_html_(), ax.get_title()):
        assert pricer.problem.contract.product in words
        assert ("POOR" in words) == pricer.is_poor
    if path.parent.name == "format_1":
        assert pricer.history.empty and list(pricer.history) == ["step", "seconds"]


def test_the_display_gives_the_errors_and_keeps_users_text_as_text(call_pricer):
    for words in (repr(call_pricer), call_pricer._repr_html_()):
        assert f"{call_pricer.evidence['metrics']['rms_bp']:.3g} bp rms" in words
        assert "0 to 5" in words and "40 steps" in words

    @dataclass(frozen=True)
    class Noted(pn.Call):
        note: str = "<b>R&D</b>"

    page = untrained(pn.Problem(pn.Contract(Noted()), CALL.market), origin={"model": "<i>"})._repr_html_()
    assert "&lt;b&gt;R&amp;D" in page and "<b>" not in page and "<i>" not in page


def test_the_history_is_bounded_and_survives_a_resume_and_the_file(tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr("pricing_nn.pricer.history.MOST_ROWS", 4)
    options = {"optimizer": {"check_every": 2, "batch_size": 64}, "test_points": 8, "folder": tmp_path}
    first = quick_fit(CALL, steps=5, **options).history
    assert first["step"].tolist() == [2, 4, 5]
    resumed = quick_fit(CALL, steps=10, **options).history
    assert resumed["step"].tolist() == [2, 6, 8, 10] and resumed["seconds"].is_monotonic_increasing
    pd.testing.assert_frame_equal(resumed[:1], first[:1])
    pd.testing.assert_frame_equal(pn.Pricer.load(tmp_path / "model.pricer").history, resumed)


def test_a_long_history_is_thinned_evenly():
    history = []
    for step in range(1, 1801):
        history.append({"step": step})
        thin(history)
    steps = [row["step"] for row in history]
    assert (len(steps), steps[0], steps[-1]) == (MOST_ROWS, 1, 1800) and np.diff(steps).max() <= 8


@pytest.fixture
def short_runs(monkeypatch):
    fit = pn.fit
    short = {"max_steps": 25, "test_points": 64, "progress": False, "optimizer": {"batch_size": 800}}
    monkeypatch.setattr(pn, "fit", lambda *arguments, **options: fit(*arguments, **options | short))


def test_the_example_notebook(short_runs):
    names = {}
    for cell in json.loads((ROOT / "docs/examples/heston_smile.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            exec("".join(cell["source"]), names)
    exact = names["exact_vols"]
    assert names["network_vols"] == pytest.approx(exact, abs=1e-3)
    assert np.interp(names["strikes"], *drawn(names["ax"])) == pytest.approx(exact, abs=1e-3)
    assert names["skew"].item() == pytest.approx((exact[6] - exact[4]) / 10, rel=0.03)
    assert len(plt.get_fignums()) == 5


def test_the_documented_plots(short_runs, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {"pn": pn}
    exec(code("python", "pricing.md#plots", "pricing.md#implied-volatility"), names)
    assert names["vols"] == pytest.approx([0.2] * 3, abs=2e-3)
    assert (tmp_path / "smile.png").exists()
