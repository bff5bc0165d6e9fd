"""How each row is valued on later days, or why it cannot be."""

import shlex
from collections.abc import Mapping

from pricing_nn.books.live.matching import with_names
from pricing_nn.books.routing import Router
from pricing_nn.books.words import in_words
from pricing_nn.engines.one_factor.terms import is_solvable
from pricing_nn.errors import Unsupported
from pricing_nn.exposures.formulas import formula_of
from pricing_nn.exposures.learnt import live_pricer_of
from pricing_nn.exposures.meshes import OnMesh
from pricing_nn.exposures.positions import Folded, Position, Shares
from pricing_nn.exposures.trades import Held
from pricing_nn.markets import LocalVol
from pricing_nn.problem.live.families import legs_of


def position_of(held: Held, router: Router, training: Mapping[str, str]) -> Position:
    """`training` has the settings of the `train` command for this row."""
    trade = held.trade.to(router.device)
    if held.is_stock:
        return Shares(trade)
    if formula := formula_of(trade):
        return Folded(trade, formula)
    if trade.n_assets == 1 and is_solvable(trade.contract):
        return OnMesh(trade)
    if trade.maturity == 0 and (legs_of(trade.payoff) or not trade.contract.traits):
        return Folded(trade, None)
    if not legs_of(trade.payoff):
        raise Unsupported(_no_method(held))
    valuer, reasons = live_pricer_of(held.trade, training.get("trade"), router)
    if valuer:
        return Folded(trade, valuer)
    command = " ".join(shlex.quote(f"{name}={value}") for name, value in training.items())
    reasons = [with_names(reason, held.names) for reason in reasons]
    cause = f"its live pricer does not serve: {in_words(reasons)}" if reasons else "it needs a live pricer"
    raise Unsupported(f"{cause}. Run `pricing-nn train {command}`, and give that file as a --pricer.")


def _no_method(held: Held) -> str:
    trade = held.trade
    lack = f"this {trade.contract.product} has no formula for later days, and no live pricer"
    if isinstance(trade.market, LocalVol) and not trade.contract.traits:
        return f"under local volatility, {lack}. Try gbm as its dynamics, or remove it."
    return f"{lack}. Remove it, and allow for it apart."
