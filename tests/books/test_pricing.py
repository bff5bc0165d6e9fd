import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from book_cases import CALL, GREEKS, book, engine_of
from cases import ROOT, ROWS, basis_point, quick_fit, with_evidence

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.contracts import PAYOFFS

EXAMPLE, SHOCKS = (str(ROOT / f"docs/examples/{name}.csv") for name in ("book", "shocks"))


def test_reference_rows_through_a_book():
    rows = [
        row
        for row in ROWS
        if "check" in row and "max_call" not in row["product"][9:] and len(row["spot"]) < 12
    ]
    priced = pn.price_book(
        pd.DataFrame(rows).drop(columns=["check_greeks", "interval"], errors="ignore"), tolerance_bp=2
    )
    assert set(priced["status"]) == {"ok"}
    unit, miss = np.array([basis_point(row) for row in rows]), (priced["price"] - priced["check"]).abs()
    assert (miss <= 2 * priced["error"] + priced["check_tol"] + 1e-4 * unit).all()
    assert (priced["error"] <= 2 * unit).all()


def test_every_product_can_be_booked_with_greeks():
    terms = {
        "strike": 100,
        "cash": 5,
        "barrier": 80,
        "barrier_type": "Down-and-Out",
        "fixings": 4,
        "monitoring_dates": 4,
        "observation_dates": 2,
        "coupon": 0.08,
        "autocall_level": 110,
        "coupon_barrier": 90,
        "period_coupon": 0.02,
        "reset_dates": 4,
        "lower_barrier": 80,
        "upper_barrier": 130,
        "start": 0,
        "moneyness": 1.1,
    }
    own = {
        "stock": {"maturity": None},
        "phoenix": {"memory": "yes"},
        "variance_swap": {"strike": 0.2},
        "no_touch": {"upper_barrier": None},
        "double_barrier_call": {"barrier_type": "Knock-Out"},
        "double_barrier_put": {"barrier_type": "KI"},
    }
    rows = [
        CALL | {"product": name, "spot": [105] * (payoff.n_assets or 2), "corr": 0.3, "strike": None, "maturity": maturity}
        | {key: value for key, value in terms.items() if key in payoff.__dataclass_fields__}
        | own.get(name, {})
        for name, payoff in PAYOFFS.items()
        for maturity in (0, 0.5)
    ]  # fmt: skip
    priced = pn.price_book(pd.DataFrame(rows, dtype=object), greeks=True, tolerance_bp=20)
    assert set(priced["status"]) == {"ok"}
    for name in GREEKS:
        for value, error in zip(priced[name], priced[f"{name}_error"]):
            assert np.isfinite([value, error]).all() and np.min(error) >= 0, name


def test_a_users_payoff_is_booked_without_touching_the_book_code():
    @dataclass(frozen=True)
    class PowerForward(pn.Payoff):
        power: float = 2.0
        n_assets = 1

        def __call__(self, spot):
            return spot[..., 0] ** self.power

    priced = pn.price_book(
        book({"product": "Power Forward", "strike": None, "power": 1}), payoffs=[PowerForward]
    )
    assert priced["price"][0] == pytest.approx(105, abs=0.01)


def test_rows_go_to_a_pricer_only_inside_its_domain(call_pricer):
    trades = book({}, {"vol": 0.31}, {"product": "put"}, {"maturity": 2}, {"product": "american_call"})
    priced, classical = pn.price_book(trades, [call_pricer], greeks=True), pn.price_book(trades, greeks=True)
    assert priced["method"].tolist() == [
        "pinn",
        "closed_form",
        "closed_form",
        "closed_form",
        engine_of({"product": "american_call"}).name,
    ]
    assert 0 < abs(priced["price"][0] - classical["price"][0]) < 2 * priced["error"][0]
    for name in GREEKS:
        assert priced[name][0] == pytest.approx(classical[name][0], rel=2e-3)


def test_a_resnet_pricer_prices_by_its_unbiased_estimator():
    problem = pn.Problem(pn.Contract(pn.AsianCall(fixings=4)), pn.GBM(0.3, 0.03), pn.Range(0.8, 1.2), 0.5)
    pricer = pn.fit(
        problem, "resnet", max_steps=5, test_points=8, progress=False
    )  # so its instant price is far off
    pricer = with_evidence(pricer, poor=False)
    asian = {"product": "asian_call", "fixings": [0.125, 0.25, 0.375, 0.5]}
    trades = book(asian, asian | {"fixings": [0.1, 0.25, 0.375, 0.5]}, asian | {"average": "geometric"})
    priced, classical = pn.price_book(trades, [pricer], greeks=True), pn.price_book(trades, greeks=True)
    assert priced["method"].tolist() == ["resnet", "monte_carlo", "closed_form"]
    assert abs(priced["price"][0] - classical["price"][0]) < priced["error"][0] + classical["error"][0] < 0.01
    assert priced["vega"][0] == classical["vega"][0]


def test_initial_fixings_make_levels_fractions():
    plain, fixed = pn.price_book(book({}, {"initial_fixings": 125, "strike": "80%"}), greeks=True).to_dict(
        "records"
    )
    for name in ("price", "delta", "gamma", "vega"):
        assert 125 * fixed[name] == pytest.approx(plain[name])


def test_initial_fixings_scale_the_errors_of_greeks_too():
    basket = {"product": "basket_call", "spot": [105, 100, 95], "corr": 0.4}
    trades = book(basket, basket | {"initial_fixings": 125, "strike": "80%"})
    plain, fixed = pn.price_book(trades, greeks=True).to_dict("records")
    for name in ("delta_error", "gamma_error", "vega_error"):
        assert 125 * np.array(fixed[name]) == pytest.approx(plain[name], rel=0.01)


def test_columns_that_were_not_read_are_listed_and_a_lookalike_may_be_kept(tmp_path, capsys):
    trades = book({"id": 7, "desk": "Oslo", "ki_barrier": 60})
    assert "ki_barrier" in pn.price_book(trades)["status"][0]
    kept = pn.price_book(trades, keep="ki_barrier")
    assert kept["status"][0] == "ok" and "not read: 'id', 'desk', 'ki_barrier'." in kept.attrs["summary"]
    trades.to_csv(tmp_path / "book.csv", index=False)
    assert main(["price", str(tmp_path / "book.csv"), "--keep", "ki_barrier"]) == 0
    assert kept.attrs["summary"] in capsys.readouterr().err


def test_old_results_are_kept_under_new_names():
    once = pn.price_book(book({}))
    thrice = pn.price_book(pn.price_book(once))
    assert thrice.columns.is_unique
    assert thrice.loc[0, ["price", "price_in", "price_in_in"]].tolist() == [once["price"][0]] * 3


def test_the_command_writes_prices_totals_and_a_plot(tmp_path, capsys):
    out = tmp_path / "out.csv"
    assert (
        main(["price", EXAMPLE, "--date", "2026-03-02", "--greeks", "--scenarios", SHOCKS, "-o", str(out)])
        == 0
    )
    priced = pd.read_csv(out, dtype={"id": str})
    assert f"{priced['sell-off'].sum():,.2f}" in capsys.readouterr().out
    assert priced["id"][0] == "000101" and len(priced["delta"][4].split("|")) == 5
    assert (tmp_path / "out.scenarios.png").read_bytes().startswith(b"\x89PNG")

    assert main(["price", str(out), "--date", "2026-07-01"]) == 0
    later = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert {"price", "price_in"} <= set(later)  # old results are kept
    assert later["price"][later["method"] == "expired"].tolist() == [0]
    before = out.read_bytes()
    (tmp_path / "link.csv").symlink_to(out)
    assert main(["price", str(out), "--date", "2026-03-02", "-o", str(tmp_path / "link.csv")]) == 2
    assert out.read_bytes() == before


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path, capsys):
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =1", "-2,500", "-20%", "-1|2.5e-3", "plain"]
    book(*({"=note": cell} for cell in cells)).to_csv(tmp_path / "book.csv", index=False, quoting=1)
    main(["price", str(tmp_path / "book.csv")])
    written = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str)["'=note"].tolist()
    assert written == [f"'{cell}" for cell in cells[:5]] + cells[5:]


def test_validate_and_info(call_pricer, tmp_path, capsys):
    good, poor, trades = (str(tmp_path / name) for name in ("good.pricer", "poor.pricer", "book.csv"))
    call_pricer.save(good)
    quick_fit(call_pricer.problem, steps=0).save(poor)
    book({}, {"vol": 0.5}).to_csv(trades, index=False)
    for arguments in (["--points", "200"], [trades]):
        assert (main(["validate", good, *arguments]), main(["validate", poor, *arguments])) == (0, 1)
    assert "1 of 2 rows are in the domain" in capsys.readouterr().out
    assert main(["validate", good, EXAMPLE, "--date", "2026-03-02"]) == 2
    assert main(["info", poor]) == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("call", "0 to 5", "RMSE", "pinn", "POOR"))


def test_output_follows_a_link_and_keeps_the_files_mode(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "latest.csv"
    target.touch(0o600)
    link.symlink_to(target)
    assert main(["price", EXAMPLE, "--date", "2026-03-02", "-o", str(link)]) == 0
    assert link.is_symlink() and "000101" in target.read_text() and target.stat().st_mode & 0o777 == 0o600
