import numpy as np
import pytest
import torch
from cases import ranged

import pricing_nn as pn
from pricing_nn.problem import sample, stream
from pricing_nn.surrogates import smoothed_forms

TRADE = {"spot": [105.0, 100.0], "maturity": 0.5, "vol": [0.2, 0.25]}


def untrained(payoff, d):
    torch.manual_seed(0)
    problem = ranged(payoff, d)
    return pn.Pricer(smoothed_forms(problem)[0](problem, {"width": 6, "depth": 2, "activation": "tanh"}))


def test_prices_and_greeks_match_margrabe_at_any_scale(exchange_pricer):
    reference = (pn.Contract(pn.Exchange()), pn.GBM(TRADE["vol"], 0.05, corr=0.6), TRADE["spot"], 0.5)
    miss = abs(exchange_pricer.price(**TRADE) - pn.classical_price(*reference).value)
    assert miss < 2 * exchange_pricer.error(**TRADE) < 0.01  # 1 bp, after a short run
    for name, expected in pn.classical_greeks(*reference).known.items():
        assert getattr(exchange_pricer.greeks(**TRADE), name) == pytest.approx(expected, rel=5e-3, abs=1e-8)


def test_leading_axes_broadcast_and_one_asset_has_no_axis(call_pricer, exchange_pricer):
    spot, strike = np.array([[90.0], [110.0]]), [95, 100, 105]
    prices = call_pricer.price(spot=spot, maturity=1, strike=strike)
    assert prices.shape == call_pricer.greeks(spot=spot, maturity=1, strike=strike).gamma.shape == (2, 3)
    assert prices[1, 2] == pytest.approx(105 * call_pricer.price(spot=110 / 105, maturity=1), rel=1e-12)
    assert exchange_pricer.greeks(**TRADE | {"maturity": [0.1, 0.2, 0.3]}).gamma.shape == (3, 2, 2)
    assert call_pricer.price(spot=[], maturity=1).shape == (0,)


def test_tensors_give_differentiable_tensors(call_pricer):
    spot = torch.tensor([95.0, 120.0], requires_grad=True)
    call_pricer.price(spot=spot, maturity=0.5, strike=100, vol=torch.tensor(0.3)).sum().backward()
    delta = call_pricer.greeks(spot=[95, 120], maturity=0.5, strike=100).delta
    assert spot.grad.numpy() == pytest.approx(delta, rel=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"spot": 5.1},
        {"maturity": 1.01},
        {"vol": 0.31},
        {"rate": 0.0},
        {"dividend": 0.01},
        {"strike": 0.1},
        {"strike": 0},
        {"strike": -1},
        {"weights": 1.0},
        {"spot": [1, 2, 6]},
    ],
    ids=str,
)
def test_nothing_is_extrapolated_or_ignored(call_pricer, change):
    for method in (call_pricer.price, call_pricer.greeks):
        with pytest.raises(pn.OutOfDomain):
            method(**{"spot": 1.0, "maturity": 0.5} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spot": [np.nan, 1]}, "spot is nan"),
        ({"spot": [-1, -1]}, "spot is -1"),
        ({"spot": [1, 1, 1]}, "3 entries"),
        ({"vol": 20}, "decimals"),
        ({"vol": None}, "vol is missing"),
        ({"spot": [[1, 1]] * 3, "maturity": [0.1, 0.2]}, "do not broadcast"),
    ],
)
def test_senseless_trades_are_named(exchange_pricer, change, message):
    with pytest.raises(pn.InvalidInput, match=message):
        exchange_pricer.price(**TRADE | change)


def test_the_edges_of_the_domain_are_exact_and_finite(call_pricer):
    spot = np.array([0, 1e-300, 1e-9, 0.5, 1, 1.5, 5])
    assert (call_pricer.price(spot=spot, maturity=0) == np.maximum(spot - 1, 0)).all()
    edges = {"spot": spot[:, None], "maturity": [0, 1e-300, 1e-12, 1]}
    assert (call_pricer.price(**edges) >= 0).all()
    greeks = call_pricer.greeks(**edges)
    assert all(np.isfinite(greek).all() for greek in greeks.known.values())
    assert abs(greeks.gamma[:3]).max() < 1e-9


@pytest.mark.parametrize(
    "payoff", [pn.BasketPut(), pn.MaxCall(), pn.MaxPut(), pn.MinCall(), pn.MinPut()], ids=repr
)
def test_symmetries_and_the_payoff_hold_whatever_the_weights(payoff):
    pricer = untrained(payoff, 4)
    trades = sample(pricer.problem, 50, stream(0, "test"), edges=True)
    trade = {name: trades.values()[name] for name in pricer.problem.ranges}
    prices, order = pricer.price(**trade), [2, 0, 3, 1]
    shuffled = {k: trade[k][:, order] for k in ("spot", "vol", "dividend")} | {
        "corr": trade["corr"][:, order][:, :, order]
    }
    torch.testing.assert_close(pricer.price(**trade | shuffled), prices, rtol=0, atol=1e-11)
    torch.testing.assert_close(pricer.price(**trade | {"spot": 37 * trades.spot}, strike=37), 37 * prices)
    about_to_expire = trades.with_values(maturity=torch.full_like(trades.maturity, 1e-16))
    torch.testing.assert_close(pricer.surrogate(about_to_expire), payoff(trades.spot), rtol=0, atol=1e-7)


@pytest.mark.parametrize("payoff", [pn.BasketPut(), pn.MaxCall(), pn.MinCall()], ids=repr)
def test_greeks_are_the_slopes_of_the_prices(payoff):
    pricer, step = untrained(payoff, 3), np.array([1e-5, 0, 0])
    trade = {
        "spot": np.array([1, 1.1, 0.95]),
        "vol": np.array([0.2, 0.3, 0.4]),
        "maturity": 1,
        "rate": 0.03,
        "dividend": 0.01,
        "corr": 0.4,
    }
    for name, greek in (("spot", "delta"), ("vol", "vega")):
        up, down = (pricer.price(**trade | {name: trade[name] + sign * step}) for sign in (1, -1))
        assert getattr(pricer.greeks(**trade), greek)[0] == pytest.approx((up - down) / 2e-5, rel=1e-6)


def test_a_saved_pricer_keeps_its_evidence(exchange_pricer, tmp_path):
    exchange_pricer.save(tmp_path / "x.pricer")
    assert pn.Pricer.load(tmp_path / "x.pricer").evidence["worst"] == exchange_pricer.evidence["worst"]


def test_a_damaged_file_is_refused_or_is_still_right(call_pricer, tmp_path):
    path, trade = tmp_path / "x.pricer", {"spot": 1, "maturity": 1}
    call_pricer.save(path)
    whole = path.read_bytes()
    for content in (b"", b"id,product\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(pn.BadPricerFile, match="damaged"):
            pn.Pricer.load(path)
    refused = 0
    for at in np.random.default_rng(0).integers(len(whole), size=30):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            assert pn.Pricer.load(path).price(**trade) == call_pricer.price(**trade)
        except pn.BadPricerFile:
            refused += 1
    assert refused > 20  # the rest fell on zip fields that nothing reads
    with pytest.raises(pn.BadPricerFile, match="No such file"):
        pn.Pricer.load(tmp_path / "missing.pricer")


def test_a_failed_save_leaves_the_old_file(call_pricer, tmp_path, monkeypatch):
    path = tmp_path / "x.pricer"
    path.write_bytes(b"old")

    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(pn.InvalidInput, match="No space"):
        call_pricer.save(path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def test_greeks_are_right_in_inference_mode(call_pricer, tmp_path):
    call_pricer.save(tmp_path / "x")
    with torch.inference_mode():
        found = pn.Pricer.load(tmp_path / "x").greeks(spot=1, maturity=0.5)
    assert found.known == call_pricer.greeks(spot=1, maturity=0.5).known
