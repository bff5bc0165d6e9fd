"""What a book takes from a pricer or an engine, and what it says of the rest."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from book_cases import ASIAN, GREEKS, book, engine_of, shocks
from cases import quick_fit, with_evidence

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.pricer.cells import MATURITY, N_CELLS


def test_a_poor_pricer_prices_nothing(call_pricer, tmp_path, capsys):
    poor = quick_fit(call_pricer.problem, steps=0)
    with pytest.warns(UserWarning, match="pinn pricer of call priced nothing.*POOR"):
        priced = pn.price_book(book({}), [poor], greeks=True)
    assert priced.equals(pn.price_book(book({}), greeks=True))
    with pytest.warns(UserWarning, match="POOR"):
        assert pn.price_book(book({}), [poor, call_pricer])["method"][0] == "pinn"

    poor.save(tmp_path / "poor.pricer")
    book({}).to_csv(tmp_path / "book.csv", index=False)
    arguments = [tmp_path / "book.csv", "--pricer", tmp_path / "poor.pricer", "-o", tmp_path / "out.csv"]
    assert main(["price", *map(str, arguments)]) == 0
    assert "POOR" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:The price of")
@pytest.mark.parametrize("exercise", [pn.American(), pn.Bermudan(2)], ids=["american", "bermudan"])
def test_a_stopping_pricer_prices_only_what_its_bounds_hold_for(exercise, monkeypatch):
    problem = pn.Problem(pn.Contract(pn.Put(), exercise), pn.GBM(0.3, 0.03), pn.Range(0.8, 1.2), 0.5)
    pricer = with_evidence(
        pn.fit(problem, "stopping", max_steps=1, test_points=8, progress=False), poor=False
    )
    bounds_of = pricer.bounds_of
    monkeypatch.setattr(pricer, "bounds_of", lambda trades, seed, _: bounds_of(trades, seed, 2**14))
    if isinstance(exercise, pn.American):
        with pytest.warns(UserWarning, match="exercises on only"):
            priced = pn.price_book(book({"product": "american_put"}), [pricer])
        assert "stopping" not in priced["method"][0]
    else:
        trades = book({"product": "bermudan_put", "exercise_dates": 2})
        priced = pn.price_book(trades, [pricer])
        assert priced["method"][0] == "stopping_lower_bound"
        assert abs(priced["price"][0] - pn.price_book(trades)["price"][0]) < priced["error"][0]


def test_each_greek_comes_from_the_pricer_only_where_its_measured_error_meets_the_aim(call_pricer):
    bars = {name: [1e-3] * N_CELLS for name in ("delta", "gamma", "theta", "rho")}  # vega was never measured
    shortest = list(MATURITY).index("1 month")
    bars["gamma"] = [1e6 if cell % len(MATURITY) == shortest else 1e-3 for cell in range(N_CELLS)]
    trades = book({}, {"maturity": 0.05})
    priced = pn.price_book(trades, [with_evidence(call_pricer, greek_bars=bars)], greeks=True)
    exact = pn.price_book(trades, greeks=True)
    from_engine = {name: (priced[name] == exact[name]).tolist() for name in GREEKS}
    assert from_engine == {name: [False, False] for name in GREEKS} | {
        "vega": [True, True],
        "gamma": [False, True],
    }
    assert priced["gamma_error"][1] == exact["gamma_error"][1]
    assert priced["delta_error"][0] == pytest.approx(
        1e-3 * 1e-4
    )  # in bp of the strike, for a move of the strike
    assert priced["method"].tolist() == ["pinn", "pinn"]
    assert "2 trades took from an engine" in priced.attrs["summary"]


def test_the_tolerance_moves_the_aims_of_greeks(call_pricer):
    pricer = with_evidence(call_pricer, greek_bars={"delta": [100.0] * N_CELLS})  # 0.01 of a delta of 0.66
    exact = pn.price_book(book({}), greeks=True)["delta"][0]
    assert pn.price_book(book({}), [pricer], greeks=True)["delta"][0] == exact
    assert pn.price_book(book({}), [pricer], greeks=True, tolerance_bp=1)["delta"][0] != exact


def test_no_engine_stands_in_for_a_pricer_of_another_model(call_pricer):
    pricer = with_evidence(call_pricer, follows_its_market=False, greek_bars={"delta": [1e-3] * N_CELLS})
    scenarios = shocks(("down", "*", "-5%", ""), ("wild", "*", "", "10%"))
    with pytest.warns(UserWarning) as caught:
        priced = pn.price_book(book({}, {"vol": 0.4}), [pricer], greeks=True, scenarios=scenarios)
    own, other = priced.to_dict("records")
    assert own["delta"] > 0 and [own[name] for name in GREEKS[1:]] == [None] * 4
    assert own["down"] < 0 and np.isnan(own["wild"]) and "'wild' takes it out of the domain" in own["status"]
    assert other["method"] == "closed_form" and other["status"] == "ok"
    said = " ".join(str(warning.message) for warning in caught)
    assert "1 trade got empty Greeks" in said and "1 trade went to an engine, which follows GBM" in said


def test_validate_judges_a_pricer_of_another_model_by_the_books_prices(call_pricer, tmp_path, capsys):
    pricer, trades = str(tmp_path / "other.pricer"), str(tmp_path / "book.csv")
    with_evidence(call_pricer, follows_its_market=False).save(pricer)
    assert main(["validate", pricer]) == 2
    book({}).to_csv(trades, index=False)
    assert main(["validate", pricer, trades]) == 2
    assert capsys.readouterr().err.count("classical engines cannot judge it") == 2
    own = float(call_pricer.price(spot=105, strike=100, maturity=0.5))
    for miss_bp, status in ((9, 0), (11, 1)):
        book({"price": own + miss_bp / 100}, {"price": None}).to_csv(trades, index=False)
        assert main(["validate", pricer, trades]) == status
        shown = capsys.readouterr().out
        assert f"noise is {miss_bp} bp" in shown and "line 3: price is missing" in shown


def test_simulations_meet_the_tolerance_without_a_warning(recwarn):
    priced = pn.price_book(book(ASIAN, ASIAN | {"spot": 90}), greeks=True)
    assert priced["error"].between(1e-9, 0.5e-4 * 100).all()
    assert (priced["delta_error"] <= 0.01 * priced["delta"]).all()
    assert not recwarn.list


def test_prices_and_greeks_far_from_their_tolerance_are_named(monkeypatch):
    engine = engine_of({})
    price, greeks = engine.price, engine.greeks

    def rough_price(self, trades, effort):
        return replace(price(self, trades, effort), stderr=(trades.spot[:, 0] - 100) / 300)

    def rough_greeks(self, trades, effort):
        found = greeks(self, trades, effort)
        share = torch.where(trades.spot == 104, 0.1, 0.03)
        return found | {"vega": replace(found["vega"], stderr=share * found["vega"].value / 3)}

    monkeypatch.setattr(engine, "price", rough_price)
    monkeypatch.setattr(engine, "greeks", rough_greeks)
    with pytest.warns(UserWarning) as caught:
        pn.price_book(book({"spot": 100.9}, {"spot": 102}, {"spot": 104}), greeks=True)
    assert [str(warning.message) for warning in caught] == [
        "The price of 2 trades has an error above 2 times the tolerance of 0.5 bp: "
        "table line 3 (4.0 bp by closed_form), table line 2 (2.0 bp by closed_form).",
        "The vega of 1 trade has an error above 2 times its tolerance: table line 3 (5.0 times).",
    ]


@pytest.mark.parametrize("part", ["value", "stderr"])
def test_nothing_that_is_not_finite_has_status_ok(part, monkeypatch):
    engine = engine_of({})
    price, greeks = engine.price, engine.greeks

    def spoilt(estimate, where):
        return replace(estimate, **{part: torch.where(where, torch.inf, getattr(estimate, part))})

    def spoilt_greeks(self, trades, effort):
        found = greeks(self, trades, effort)
        return found | {"vega": spoilt(found["vega"], trades.spot == 101)}

    monkeypatch.setattr(engine, "greeks", spoilt_greeks)
    monkeypatch.setattr(engine, "price", lambda self, t, e: spoilt(price(self, t, e), t.spot[:, 0] == 200))
    trades = book({}, {"spot": 200}, {"spot": 101}, {"spot": 100})
    priced = pn.price_book(trades, greeks=True, scenarios=shocks(("double", "*", "100%", "")))
    sound, no_price, no_vega, no_profit = priced.to_dict("records")
    assert sound["status"] == "ok"
    assert "too extreme" in no_price["status"] and np.isnan([no_price["price"], no_price["double"]]).all()
    assert "its vega is not" in no_vega["status"] and no_vega["vega"] is None and no_vega["delta"] > 0
    assert "'double'" in no_profit["status"] and np.isnan(no_profit["double"]) and no_profit["price"] > 0


@pytest.mark.filterwarnings("ignore:The price of")
@pytest.mark.parametrize("error", [pn.Unsupported, ZeroDivisionError])
def test_one_bad_row_does_not_refuse_its_block(error):
    @dataclass(frozen=True)
    class Fussy(pn.Payoff):
        strike: float = 1.0
        n_assets = 1

        def __call__(self, spot):
            if (torch.as_tensor(self.strike) == 13).any():
                raise error("unlucky strike")
            return spot[..., 0] - self.strike

    strikes = np.arange(10, 17)
    trades = book(*({"product": "fussy", "strike": strike, "rate": 0} for strike in strikes))
    priced = pn.price_book(trades, payoffs=[Fussy], tolerance_bp=100)
    assert (priced["status"] != "ok").tolist() == (strikes == 13).tolist()
    assert "line 4: " in priced["status"][3] and "unlucky strike" in priced["status"][3]
    assert priced["price"].drop(3).tolist() == pytest.approx(105 - strikes[strikes != 13], abs=0.2)
