"""Prices, Greeks and profits on common paths, against engines that share none of their code."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import pricing_nn as pn
from pricing_nn.books.market_data.flat_vols import bound
from pricing_nn.contracts import Contract
from pricing_nn.contracts.barrier import BarrierCall, BarrierPut
from pricing_nn.contracts.european import Put
from pricing_nn.contracts.worst_of import Phoenix
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.engines.common_paths.engine import CommonPaths
from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.moves import moves_of
from pricing_nn.engines.common_paths.noise import BANK, Source
from pricing_nn.engines.common_paths.profits import Repricing
from pricing_nn.engines.common_paths.tally import Tally, estimate_of
from pricing_nn.markets.smile_table import exact_reading, stored_reading
from pricing_nn.problem import Trades

QUICK = Effort(tolerance=0.01, max_paths=2**16)


def trade_of(payoff, market, spot, maturity):
    spot = torch.tensor(spot, dtype=torch.float64).reshape(1, -1)
    market = bound(market, 1, spot.shape[1], {})
    return Trades.of(Contract(payoff), market, spot, spot.new_tensor([maturity]))


@pytest.fixture(scope="module")
def skew():
    surface = pn.Surface.fit(
        spot=100,
        maturity=[[0.5], [1.0]],
        strike=[70, 85, 100, 115, 130],
        vol=[0.29, 0.245, 0.21, 0.19, 0.18],
        rate=0.03,
        cash_dividends=pn.Dividends([0.4], [3.0]),
    )
    return pn.LocalVol(surface)


def assert_agree(found, exact, most_error):
    assert (abs(found.value - exact.value) <= found.error + exact.error).all()
    assert (found.error < most_error).all()


def test_a_put_under_local_volatility_is_the_surfaces_own(skew):
    put = trade_of(Put(90.0), skew, 100.0, 1.0)
    assert_agree(CommonPaths().price(put, QUICK), reference_price(put), 0.02)


def test_a_put_beyond_the_last_expiry_is_within_its_error_in_few_steps(skew):
    put = trade_of(Put(80.0), skew, 100.0, 1.5)
    assert_agree(CommonPaths().price(put, Effort(1.0, 2**18)), reference_price(put), 0.03)
    assert np.isclose(1.5 * Layout.of(put).fractions, 1.0).any()


def test_the_table_keeps_a_jump_of_the_local_volatility_at_an_expiry(skew):
    smiles = skew.surface[0].smiles
    k = torch.tensor([-0.5, -0.2, 0.1]).double()
    t = torch.tensor([[0.499], [0.501], [0.999], [1.001]]).double()
    assert torch.allclose(stored_reading(smiles, k, t).growth, exact_reading(smiles, k, t).growth, rtol=5e-3)


@pytest.mark.parametrize(
    "payoff",
    [
        BarrierPut(100.0, 85.0, "down_out", monitoring_dates=60),
        BarrierCall(100.0, 125.0, "up_out", monitoring_dates=60),
    ],
)
def test_dates_that_are_filled_in_give_the_barrier_of_the_mesh(skew, payoff):
    barrier = trade_of(payoff, skew, 100.0, 1.0)
    assert Layout.of(barrier).n_steps < 15
    assert_agree(CommonPaths().price(barrier, QUICK), reference_price(barrier, Effort(1.0)), 0.15)


def test_a_note_on_three_assets_and_its_greeks_are_those_of_conditioning():
    market = pn.GBM(vol=[0.2, 0.3, 0.25], rate=0.03, dividend=0.02, corr=0.5)
    note = trade_of(
        Phoenix(barrier=0.75, observation_dates=2, monitoring_dates=40), market, [1.0, 0.95, 0.9], 1.0
    )
    effort = replace(QUICK, greeks=("delta", "vega", "theta"))
    assert_agree(CommonPaths().price(note, effort), reference_price(note, effort), 1.5e-3)
    found = CommonPaths().greeks(note, effort)
    for name, exact in reference_greeks(note, replace(effort, max_paths=2**13)).items():
        assert_agree(found[name], exact, 0.2 * exact.value.abs().max())


def test_halved_steps_join_into_the_coarse_ones():
    """Under flat GBM the closes are the same, and the lows differ only by where in a step they are taken to fall."""
    note = trade_of(Phoenix(barrier=0.8, monitoring_dates=120), pn.GBM(vol=0.3, rate=0.045), 1.0, 1.0)
    tally = Tally([(note, Layout.of(note))], seed=0, key=0, gaps=True)
    tally.extend(4096)
    assert tally.gaps().abs().max() < 1e-6 < estimate_of(tally.means()).stderr


def test_tabulated_extremes_are_those_over_every_date():
    note = trade_of(Phoenix(monitoring_dates=80), pn.GBM(vol=0.3, rate=0.03), 1.0, 1.0)
    layout = replace(Layout.of(note), needs_highs=True)
    draw = Source(layout, 1, seed=0, key=0, device=note.spot.device).draw(2, [layout])
    last = moves_of(draw, layout, torch.ones(layout.n_steps, 1, 1))[-1]
    shares = torch.tensor(layout.shares[-1]).float()[:, None]
    lengths = shares.diff(dim=0, prepend=torch.zeros(1, 1), append=torch.ones(1, 1))
    motions = (lengths.sqrt() * draw.bank[-len(lengths) :, 0]).cumsum(0).repeat(1, last.end.shape[1] // BANK)
    levels = motions[:-1] + shares * (last.end - motions[-1])
    for miss in (last.low.level - levels.amin(0), last.high.level - levels.amax(0)):
        assert miss.abs().max() < 0.06 and miss.mean().abs() < 1e-3


def test_a_profit_has_its_own_small_error_on_this_day_and_on_a_later_one(skew):
    put = trade_of(Put(90.0), skew, 100.0, 1.0)
    moved = put.with_values(spot=torch.tensor([[97.0], [101.0]]).double()).with_vol_shifted(
        torch.tensor([[0.01]])
    )
    later = put.aged(put.maturity.new_tensor([0.02]))
    change = Repricing(put, replace(QUICK, max_paths=2**14), key=1, n_scenarios=3).changes([moved, later])
    exact = (
        torch.cat([reference_price(moved).value, reference_price(later).value]) - reference_price(put).value
    )
    assert (abs(change.value - exact) < change.error).all() and (change.error < 0.2 * exact.abs()).all()


def test_in_a_book_a_long_and_a_short_note_cancel_and_other_errors_add_in_squares():
    note = {
        "product": "worst_of_barrier_put",
        "spot": "1|1",
        "vol": 0.25,
        "corr": 0.5,
        "rate": 0.02,
        "maturity": 1,
        "strike": 1,
    }
    book = pd.DataFrame(
        note | {"monitoring_dates": 4, "barrier": [0.7, 0.7, 0.8], "position": [1e6, -1e6, 2e6]}
    )
    scenarios = pd.DataFrame({"scenario": ["down"], "underlying": ["*"], "spot_change": [-0.01]})
    priced = pn.price_book(book, scenarios=scenarios, tolerance_bp=10, progress=False)
    long, short, _ = priced["down"]
    errors = priced["down_error"]
    assert long == -short > 0
    assert f"+- {np.hypot(errors[0] + errors[1], errors[2]):,.2f}" in priced.attrs["summary"]
