"""Payoffs that step, against the same payoffs written on the whole path."""

import re
from dataclasses import dataclass

import pytest
import torch
from cases import ROOT, trades_of

import pricing_nn as pn
from pricing_nn.engines import Effort
from pricing_nn.engines.monte_carlo import ConditionalMonteCarlo, MonteCarlo
from pricing_nn.simulation import replicates

MARKET = pn.GBM([0.2, 0.35], 0.04, 0.01, 0.4)


class WholeNote(pn.Autocallable):
    def __call__(self, path):
        worst = path.spot.amin(3)
        watched = path.at(self.monitoring_dates).amin((2, 3))
        paid = torch.where(watched <= self.barrier, (worst[..., -1] / self.strike).clamp(max=1), 1.0)
        for column in reversed(path.grid.columns(self.observation_dates)):
            redeemed = (self.redemption(path.times) * path.interest())[:, column]
            paid = torch.where(worst[..., column] >= self.autocall_level, redeemed, paid)
        return paid


@pytest.mark.parametrize(
    "dates", [(4, 12), ((0, 0.3, 0.5), (0, 0.1, 0.3, 0.7)), ((0.2, 0.4, 1), (0.9,))], ids=str
)
def test_a_folded_note_pays_what_the_whole_path_says(dates):
    spots = [[0.9, 1.1], [1.2, 1.1], [0.7, 1.0], [0.0, 1.0]]
    folded, whole = (
        trades_of(kind(1, 0.1, 1.05, 0.75, *dates, elapsed=0.2), MARKET, spots, 1)
        for kind in (pn.Autocallable, WholeNote)
    )
    grid = folded.grid()
    path = folded.path(grid, replicates("pseudo", 2, grid, folded.spot, 0)[0].draw(500))
    assert torch.allclose(folded.discounted_payoff(path), whole.discounted_payoff(path))
    prices = [MonteCarlo().price(trades, Effort(0, 4096)).value for trades in (folded, whole)]
    assert torch.allclose(*prices)


def test_shocks_priced_together_are_priced_as_alone():
    spots = [[0.8 + 0.02 * k, 1.1 - 0.01 * k] for k in range(19)]
    vols = [[0.2, 0.3 + 0.05 * (k % 3)] for k in range(19)]
    trades = trades_of(pn.Autocallable(monitoring_dates=24), pn.GBM(vols, 0.03, 0, 0.5), spots, 2)
    engine, effort = ConditionalMonteCarlo(), Effort(0, 1024)
    together = engine.price(trades, effort).value
    for row in (0, 10, 17):
        alone = engine.price(trades[row : row + 1], effort).value
        assert alone.item() == pytest.approx(together[row].item(), abs=1e-6)


def test_the_documented_example():
    page = (ROOT / "docs/payoffs.md").read_text()
    (example,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "Stepwise" in code]
    names = {"__name__": "__main__"}
    exec("from dataclasses import dataclass\nimport pricing_nn as pn\n" + example, names)

    @dataclass(frozen=True)
    class Whole(pn.PathPayoff):
        coupon_dates: pn.Dates = 4
        monitoring_dates: pn.Dates = 48

        def __call__(self, path):
            inside = ((path.spot[:, :, 1:] > 0.85) & (path.spot[:, :, 1:] < 1.2)).all(3)
            calm = inside.unflatten(2, (4, 12)).all(3)
            paid = 0
            for quarter in range(4):  # each coupon is paid at the end of the first calm quarter from its own
                first = (
                    calm[..., quarter:].cumsum(2).clamp(max=1).diff(prepend=torch.zeros_like(calm[..., :1]))
                )
                paid = paid + 0.02 * (first * path.interest()[:, 12 * (quarter + 1) :: 12]).sum(2)
            return paid

    true = pn.classical_price(pn.Contract(Whole()), pn.GBM(0.2, 0.03), [1], 1, tolerance_bp=3)
    assert abs(names["stepped"].value - true.value) < true.error + names["stepped"].error < 0.03 * true.value
    owing = pn.Contract(names["RangeCoupons"](missed=3, lower=0, upper=100))
    assert pn.classical_price(owing, pn.GBM(0.2), [1], 1, tolerance_bp=1).value == pytest.approx(7 * 0.02)


@pytest.mark.parametrize(
    ("advance", "message"),
    [
        (lambda self, memory, seen, terms: seen.close[..., 0], "Return a dict of memory, and cash"),
        (lambda self, memory, seen, terms: ({"typo": 0}, 0.0), "remembered .'typo'."),
        (lambda self, memory, seen, terms: (memory, seen.close), "no asset axis"),
    ],
)
def test_a_wrong_advance_is_named(advance, message):
    payoff = type("Wrong", (pn.Stepwise,), {"advance": advance})()
    with pytest.raises(pn.InvalidInput, match=message):
        pn.classical_price(pn.Contract(payoff), MARKET, [1, 1], 1, tolerance_bp=10)
