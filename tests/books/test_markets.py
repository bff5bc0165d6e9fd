"""Books under Heston, and under a market of one's own."""

from dataclasses import dataclass, replace

import pandas as pd
import pytest
import QuantLib as ql
from book_cases import GREEKS, HESTON, book, shocks
from cases import CEV, ROOT

import pricing_nn as pn
from pricing_nn.books.book import Book
from pricing_nn.books.labels import read_labels
from pricing_nn.cli.main import main
from pricing_nn.models import build_model

NUMBERS = [name for name in HESTON if name != "vol"]
SLOPES = [f"{name}_slope" for name in NUMBERS]


def quantlib_call(spot=105, vol_change=0, **changes):
    """The call of `book(HESTON)`."""
    v0, theta, kappa, xi, rho = ((HESTON | changes)[name] for name in NUMBERS)
    v0, theta = ((variance**0.5 + vol_change) ** 2 for variance in (v0, theta))
    today = ql.Settings.instance().evaluationDate
    rate, dividend = (
        ql.YieldTermStructureHandle(ql.FlatForward(today, r, ql.Actual360())) for r in (0.03, 0)
    )
    process = ql.HestonProcess(
        rate, dividend, ql.QuoteHandle(ql.SimpleQuote(spot)), v0, kappa, theta, xi, rho
    )
    option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, 100), ql.EuropeanExercise(today + 180))
    option.setPricingEngine(ql.AnalyticHestonEngine(ql.HestonModel(process)))
    return option.NPV()


def test_a_mixed_book_has_quantlibs_price_slopes_and_profits():
    scenarios = shocks(("down", "*", "-10%", ""), ("wild", "*", "-10%", "5%"))
    priced = pn.price_book(book({}, HESTON), greeks=True, scenarios=scenarios)
    assert priced["dynamics_used"].tolist() == ["gbm", "heston"] and set(priced["status"]) == {"ok"}
    alone = pn.price_book(book({}), greeks=True)
    assert priced.loc[0, ["price", *GREEKS]].tolist() == alone.loc[0, ["price", *GREEKS]].tolist()
    assert priced.loc[0, SLOPES].isna().all() and not set(SLOPES) & set(alone)

    base, bump = quantlib_call(), 1e-4
    expected = {
        "down": quantlib_call(94.5) - base,
        "wild": quantlib_call(94.5, 0.05) - base,
        "vega": (quantlib_call(vol_change=bump) - quantlib_call(vol_change=-bump)) / (2 * bump),
    }
    for name in NUMBERS:
        up, down = (quantlib_call(**{name: HESTON[name] + move}) for move in (bump, -bump))
        expected[f"{name}_slope"] = (up - down) / (2 * bump)
    row = priced.loc[1]
    assert abs(row["price"] - base) < row["error"] + 1e-8
    for name, value in expected.items():
        assert abs(row[name] - value) < row[f"{name}_error"] + 1e-4, name


def test_a_word_for_nothing_may_fill_the_other_markets_columns():
    rows = book(dict.fromkeys(NUMBERS, "n/a") | {"dynamics": "-"}, HESTON | {"vol": "-"})
    assert pn.price_book(rows)["price"].tolist() == pn.price_book(book({}, HESTON))["price"].tolist()


def test_each_asset_may_have_its_own_numbers():
    basket = HESTON | {"product": "basket_call", "variance": "0.04|0.09|0.16", "corr": 0.5}
    (block,) = Book(book(basket), None).blocks
    assert block.trades.spot.tolist() == [[105] * 3]
    assert block.trades.market.variance.tolist() == [[0.04, 0.09, 0.16]]
    assert block.trades.market.reversion.tolist() == [[1.5] * 3]


@pytest.mark.parametrize(
    ("default", "used"), [(None, ["gbm", "heston", ""]), ("Heston", ["gbm", "heston", "heston"])]
)
def test_a_rows_dynamics_come_before_the_default(default, used):
    both = HESTON | {"vol": 0.3}
    rows = book(both | {"dynamics": "GBM"}, both | {"dynamics": "heston"}, both)
    priced = pn.price_book(rows, dynamics=default, tolerance_bp=10)
    assert priced["dynamics_used"].tolist() == used
    assert priced["price"][0] == pn.price_book(book({}))["price"][0]
    assert priced["price"][1] == pytest.approx(quantlib_call(), abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (HESTON | {"vol": 0.3}, "numbers of gbm (vol) and heston (variance, mean_variance,"),
        ({"reversion": 2}, "numbers of gbm (vol) and heston (reversion). Say which"),
        (HESTON | {"reversion": ""}, "reversion is missing, which heston needs"),
        ({"dynamics": "heston"}, "vol_of_vol and spot_vol_corr are missing"),
        (HESTON | {"dynamics": "gbm"}, "vol is missing, which gbm needs"),
        ({"dynamics": "local_vol"}, "needs today's volatilities. Add --market"),
        ({"dynamics": "sabr"}, "'sabr', which is not known. Write gbm, heston, rough_bergomi or local_vol"),
        (HESTON | {"variance": 40}, "variance is 40. It is a volatility squared"),
        (HESTON | {"spot_vol_corr": "-0.5|-0.6"}, "spot_vol_corr has 2 entries"),
        ({"vol": "", "v0": 0.04, "kappa": 1, "theta": 0.04, "xi": 0.5, "rho": 0}, "reversion (kappa)"),
        (HESTON | {"mean_variance": "", "theta": 0.04}, "mean_variance (theta)"),
        ({"approach": "Heston"}, "'approach' is 'Heston'"),
        (HESTON | {"approach": "Heston put"}, "'approach' is 'Heston put'"),
        (
            HESTON | {"product": "floating_lookback_put", "strike": "", "monitoring": "continuous"},
            "no engine prices floating_lookback_put with continuous monitoring under heston",
        ),
        (
            HESTON | {"product": "american_max_call", "spot": "99|98", "corr": 0.3},
            "no engine prices american_max_call on 2 assets under heston",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_unclear_or_unserved_market_refuses_its_row_alone(change, message):
    priced = pn.price_book(book({}, change))
    assert priced["status"][0] == "ok" and message in priced["status"][1]
    assert priced["dynamics_used"].tolist() == ["gbm", ""]


def test_a_result_under_heston_prices_again(tmp_path, capsys):
    paths = [str(tmp_path / f"{k}.csv") for k in range(3)]
    book(HESTON | {"vol": 0.3, "approach": "Heston"}).to_csv(paths[0], index=False)
    options = ["--greeks", "--dynamics", "heston", "--tolerance", "10"]
    assert main(["price", paths[0], *options, "-o", paths[1]]) == 0
    pd.read_csv(paths[1]).sort_index(axis=1).to_csv(paths[1], index=False)  # as users reorder columns
    assert main(["price", paths[1], *options, "-o", paths[2]]) == 0
    result = pd.read_csv(paths[2]).loc[0]
    assert result["dynamics_used"] == "heston" and result["variance_slope"] == result["variance_slope_in"] > 0
    assert main(["price", paths[0], "--dynamics", "local_vol"]) == 2
    assert "Add --market" in capsys.readouterr().err


def test_a_shock_may_take_neither_of_hestons_volatilities_below_zero():
    rows = book(
        HESTON | {"variance": 0.0081}, HESTON | {"mean_variance": 0.0081}, HESTON | {"variance": 0.01}
    )
    priced = pn.price_book(rows, scenarios=shocks(("calm", "*", "", "-10%")), tolerance_bp=10)
    assert ["'calm' takes its vol out of range" in status for status in priced["status"]] == [
        True,
        True,
        False,
    ]
    assert priced["price"].notna().all() and priced["calm"][2] < 0
    priced = pn.price_book(book({"vol": 4.9}), scenarios=shocks(("wild", "*", "", "20%")))
    assert "takes its vol out of 0 to 5" in priced["status"][0]
    with pytest.raises(pn.InvalidInput, match="named 'variance_slope'"):
        pn.price_book(book(HESTON), scenarios=shocks(("variance_slope", "*", "1%", "")))


def test_a_market_of_ones_own_is_booked_by_its_fields():
    own = {
        "vol": "",
        "scale": 0.3,
        "power": 1,
        "dynamics": "cev",
        "maturity": 0.1,
    }  # at a power of 1 it is GBM
    faulty = [{"scale": -1}, {"dividend": 0.02}, {"initial_fixings": 100, "strike": 1}]
    rows = book({"maturity": 0.1}, own, *(own | change for change in faulty))
    scenarios = shocks(("down", "*", "-5%", ""), ("wild", "*", "", "5%"))
    with pytest.warns(UserWarning, match="1 trade got an empty vega: cev has no method shifted_vol"):
        priced = pn.price_book(rows, markets=[CEV], greeks=True, scenarios=scenarios, tolerance_bp=5)
    exact, found = priced.loc[0], priced.loc[1]
    assert found["dynamics_used"] == "cev" and abs(found["price"] - exact["price"]) < found["error"]
    for ours, theirs in (("delta", "delta"), ("scale_slope", "vega"), ("down", "down")):
        assert abs(found[ours] - exact[theirs]) < found[f"{ours}_error"] < 0.2 * abs(exact[theirs])
    assert found["vega"] is None and found["power_slope"] > 0
    causes = ["has none to shift", "scale is -1. It is 0 or more", "but cev has none", "would rescale"]
    assert [cause in status for cause, status in zip(causes, priced["status"][1:])] == [True] * 4
    assert "markets=[CEV]" in pn.price_book(book({"dynamics": "cev"}))["status"][0]


def test_a_payoffs_field_is_not_taken_for_a_markets():
    @dataclass(frozen=True)
    class Excess(pn.Payoff):
        variance: float = 0.0
        n_assets = 1

        def __call__(self, spot):
            return spot[..., 0] - self.variance

    rows = book({"product": "excess", "strike": "", "variance": 7}, HESTON)
    own, call = (block.trades for block in Book(rows, None, [Excess]).blocks)
    assert (type(own.market), own.payoff.variance.item()) == (pn.GBM, 7)
    assert call.market.variance.item() == HESTON["variance"]


def test_labels_give_hestons_numbers_where_training_varies_them(tmp_path):
    numbers = {name: HESTON[name] for name in NUMBERS}
    heston = pn.Heston(**numbers | {"variance": pn.Range(0.01, 0.1)})
    problem = pn.Problem(pn.Contract(pn.Call()), heston, maturity=1)

    def read(problem, **columns):
        labels = {"spot": [0.9, 1.1], "price": [0.01, 0.12]} | numbers | {"variance": [0.02, 0.09]} | columns
        pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
        return read_labels(tmp_path / "labels.csv", problem)[0]

    assert read(problem).market.variance.tolist() == [[0.02], [0.09]]
    with pytest.raises(pn.InvalidInput, match=r"reversion is 3, but this pricer covers 1\.5"):
        read(problem, reversion=3)
    under_gbm = replace(problem, market=pn.GBM(0.2))
    assert read(under_gbm, variance=0.04).spot.tolist() == [[0.9], [1.1]]
    with pytest.raises(pn.InvalidInput, match="variance varies, but training under gbm would ignore it"):
        read(under_gbm)


def test_a_pricer_trained_under_heston_takes_its_rows_alone(tmp_path, capsys):
    market = pn.Heston(**{name: HESTON[name] for name in NUMBERS}, rate=0.03)
    problem = pn.Problem(pn.Contract(pn.Call()), market, pn.Range(0.9, 1.1), 0.01)
    untrained = build_model(problem, {"name": "resnet", "steps": 2}, {"width": 4}, {}, 0).surrogate
    file, rows = str(tmp_path / "heston.pricer"), str(tmp_path / "book.csv")
    pn.Pricer(untrained).save(file)
    book({"maturity": 0.01}, HESTON | {"maturity": 0.01}).to_csv(rows, index=False)

    pricer = pn.Pricer(untrained, {"poor": False}, {"model": "resnet"})  # its simulation needs no learning
    priced = pn.price_book(rows, [pricer], tolerance_bp=10)
    assert priced["method"].tolist() == ["closed_form", "resnet"]
    assert abs(priced["price"][1] - pn.price_book(rows)["price"][1]) < priced["error"][1]
    assert main(["info", file]) == main(["validate", file, rows, "--seed", "0"]) == 0
    printed = capsys.readouterr().out
    assert "heston" in printed and "1 of 2 rows are in the domain" in printed


def test_validate_refuses_at_once_a_pricer_that_no_engine_can_check(capsys):
    assert main(["validate", str(ROOT / "tests/data/format_2/diffusion_stopping.pricer")]) == 2
    assert "No engine prices these bermudan_max_call trades under heston" in capsys.readouterr().err
