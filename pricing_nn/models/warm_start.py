"""Retraining a live pricer on a new market, from an earlier one's weights."""

import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote
from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.live import simulate_legs
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import parameters_of
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.problem.problem import brief
from pricing_nn.surrogates import LiveSurrogate
from pricing_nn.surrogates.live.outlook import Outlook, Span

_TRUST = 0.9  # below 1, so that the errors of a chain of retrainings fade and do not add up
_SAME = 1e-5


class WarmStart:
    """The earlier pricer is a control variate too: its miss of its own simulated legs is the noise of those paths.

    The same paths in the new market have nearly the same noise, so a label needs far fewer of them.
    """

    def __init__(self, source: str | Path | Pricer, problem: LiveProblem) -> None:
        pricer = source if isinstance(source, Pricer) else Pricer.load(Path(str(source)).expanduser())
        if not isinstance(pricer.surrogate, LiveSurrogate):
            raise InvalidInput(
                f"start_from has the {pricer.surrogate.form} form. Give a live pricer of the same trade."
            )
        self.earlier = pricer.surrogate
        if difference := _difference(self.earlier.problem, problem):
            raise InvalidInput(
                f"start_from is a pricer of another trade: {difference}. Give an earlier one of this trade, or none."
            )
        self.is_good = not pricer.is_poor and _has_the_same_ex_dates(self.earlier.problem, problem)
        self.problem = problem
        # Tomorrow's run must not take today's paths again, or it would learn their noise twice.
        self.checksum = zlib.crc32(self.earlier.network.last.weight.cpu().numpy().tobytes())

    def lend_weights(self, surrogate: LiveSurrogate) -> None:
        if surrogate.settings != self.earlier.settings:
            raise InvalidInput(
                f"start_from has the network {self.earlier.settings}, and this run {surrogate.settings}. "
                "Leave the network's settings out."
            )
        if surrogate.centre.shape != self.earlier.centre.shape:  # as once the last dividend has been paid
            self.is_good = False
            return
        surrogate.network.load_state_dict(self.earlier.network.state_dict())
        surrogate.centre.copy_(self.earlier.centre)
        surrogate.gain.copy_(self.earlier.gain)

    def noise(self, outlook: Outlook, block: Block, n_paths: int, seed: int, key: int) -> Tensor | float:
        """(n, legs): what to take off the legs that `simulate_legs` gave. `outlook` is the new market's."""
        if not self.is_good:
            return 0.0
        twin = self._twin(outlook, block)
        simulated = simulate_legs(twin, n_paths, seed, key, like=block)[0]
        return _TRUST * (simulated - self.earlier.legs(twin.trades()))

    def _twin(self, outlook: Outlook, block: Block) -> Block:
        """The same trades in the earlier market, whose numbers are moved to be as like the new one as its domain lets."""
        earlier = self.earlier.problem
        markets = block.markets
        given = markets.values()

        def inside(name: str, value: Tensor) -> Tensor:
            return value if name == "corr" else value.clamp(*earlier.ends(name))

        twin = earlier.bind({name: inside(name, given[name]) for name in earlier.ranges})
        moves = _moves(_to_maturity(self.earlier.outlook, twin), _to_maturity(outlook, markets))
        twin = twin.with_values(
            **{
                name: inside(name, twin.values()[name] + moves[name])
                for name in moves.keys() & earlier.ranges
            }
        )
        terms = {name: inside(name, value) for name, value in block.terms.items()}
        return replace(block, markets=twin, spots=inside("spot", block.spots), terms=terms)


def _to_maturity(outlook: Outlook, trades: Trades) -> Span:
    return outlook.spans(trades, trades.rows(life_and_day(trades)[0].life))[0]


def _moves(old: Span, new: Span) -> dict[str, Tensor]:
    """What to add to the old market's numbers for the new one's discount, forwards and volatilities."""
    rate = (old.discount / new.discount).log() / new.years
    below_strike = 0 * new.growth - 0.15  # where a barrier or a put takes most of its volatility
    return {
        "rate": rate[:, 0],
        "dividend": rate - (new.growth - old.growth) / new.years,
        "vol": new.vol(below_strike) - old.vol(below_strike),
    }


def _has_the_same_ex_dates(earlier: LiveProblem, problem: LiveProblem) -> bool:
    """Both markets take one walk's steps, and a dividend needs a step of its own."""
    later = earlier.life - problem.life
    theirs = [date - later for date in earlier.dividends if date - later > TODAY]
    return (
        bool(earlier.dividends) == bool(problem.dividends)
        and len(theirs) == len(problem.dividends)
        and all(abs(a - b) < TODAY / 2 for a, b in zip(theirs, problem.dividends))
    )


def _difference(earlier: LiveProblem, problem: LiveProblem) -> str | None:
    """The first way in which `problem` is not the trade of `earlier`, on the same day or a later one."""
    old, new = earlier.contract, problem.contract
    if type(old.payoff) is not type(new.payoff) or earlier.n_assets != problem.n_assets:
        return f"it prices {old.product} on {earlier.n_assets} asset(s)"
    if type(earlier.market) is not type(problem.market):
        return f"it was trained under {earlier.market.in_words()}"
    if earlier.ranges.keys() != problem.ranges.keys():
        return f"only one of them has a range of {min(earlier.ranges.keys() ^ problem.ranges.keys())}"
    later = old.life - new.life
    if later < -TODAY:
        return f"it has {old.life:.4g} years left, and this one {new.life:.4g}"
    for name in old.schedules(old.life):
        ours = [date for date in new.dates(name) if date > TODAY]
        theirs = [date - later for date in old.dates(name) if date - later > TODAY]
        if len(ours) != len(theirs) or any(abs(a - b) > _SAME for a, b in zip(ours, theirs)):
            return f"its {name} differ"
    skipped = {MONITORING, OBSERVATIONS, "fixings", "call_steps"}
    for name in (
        vars(new.payoff).keys()
        - parameters_of(new.payoff).keys()
        - parameters_of(old.payoff).keys()
        - skipped
    ):
        if getattr(new.payoff, name) != getattr(old.payoff, name):
            return f"its {name} is {getattr(old.payoff, name)}"
    if problem.has_strike and not math.isclose(earlier.money_unit, problem.money_unit, rel_tol=_SAME):
        return f"its strike is {earlier.money_unit:g}"
    return _other_level(earlier, problem)


def _other_level(earlier: LiveProblem, problem: LiveProblem) -> str | None:
    """The short fit of a warm start cannot learn another level."""
    for name in filter(problem.parameters.__contains__, ("barrier", "coupon_barrier")):
        if not np.allclose(earlier.ends(name), problem.ends(name), _SAME, 0):
            return f"its {name} is {earlier.describe()[name]}"
    if isinstance(problem.contract.payoff, CallableNote):
        count = sum(date > TODAY for date in problem.contract.dates(OBSERVATIONS))
        theirs = _last_call_levels(earlier, count)
        if not np.allclose(theirs, _last_call_levels(problem, count), _SAME, 0):
            return f"its autocall_level on the dates that are left is {brief(theirs[:, 1].tolist())}"
    return None


def _last_call_levels(problem: LiveProblem, count: int) -> np.ndarray:
    """(count, 2): the least and the greatest that it covers, on each of its last observation dates."""
    steps = vars(problem.contract.payoff)["call_steps"] or (1.0,) * count
    return np.outer(steps[len(steps) - count :], problem.ends("autocall_level"))
