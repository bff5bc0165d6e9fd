"""One trade's price, with its steps' bias measured by halving them on the same paths.

If halving adds `gap` and the bias falls as the p-th power of the steps, gap / (2^p - 1) is left. The orders that were
measured lie between 1.1 and 1.9. So 0.6 of the gap is added to the price, and a third of it to the error, which covers
those from 1.05 to 2.2.
"""

from torch import Tensor

from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.tally import SIGMAS, Tally, estimate_of
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.sampled import rare_payment
from pricing_nn.markets import LocalVol
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

FIRST_PATHS = 2**15
PRECISION = 3e-7  # of a mean in float32, as a share of the trade's size

_MOST_STEPS = 2**28  # paths x assets x steps: a few seconds
_USUAL_TOLERANCE = 0.1  # bp of standard error. Under it the bound on the work grows,
_MOST_PATIENCE = 16  # up to so many times.
_POOR_BP = 4.5  # a price whose error would stay above this
_POOR_PATIENCE = 4  # may take so many times the work
_MOST_HALVINGS = 5
_CORRECTION = 0.6  # of the gap
_DOUBT = 1 / 3  # likewise
_BIAS_PART = 0.4  # of the aim
_CAUTION = (
    0.8  # Sobol's noise falls faster than the root of the paths, and paths too many cannot be taken back
)
_TABLE_BP = 0.3  # allowed for reading local volatilities from a table, which halving does not see


def patience(effort: Effort) -> float:
    """How many times the usual work a tight tolerance may take."""
    return min(_MOST_PATIENCE, max(1, (_USUAL_TOLERANCE / max(effort.tolerance, 1e-9)) ** 2))


def next_count(n_paths: int, noise_over_aim: float, most: float) -> float:
    """The paths at which the noise should just meet its aim. A guess from few paths is not followed far."""
    return min(most, n_paths * min(4, max(1.15, noise_over_aim**2)))


def _is_too_biased(tally: Tally, aim: float) -> bool:
    gap = estimate_of(tally.gaps())
    return (gap.value.abs() - 2 * gap.stderr).item() * _DOUBT > _BIAS_PART * aim


def settled_layout(trade: Trades, effort: Effort, aim_bp: float) -> Layout:
    """One whose halved steps suit the price to about `aim_bp`."""
    layout = Layout.of(trade)
    for _ in range(0 if layout.is_exact else _MOST_HALVINGS):
        tally = Tally([(trade, layout)], effort.seed, key=0, gaps=True)
        tally.extend(min(effort.max_paths, 2 * FIRST_PATHS))
        if not _is_too_biased(tally, aim_bp * trade.basis_point().item()):
            break
        layout = layout.halved()
    return layout


def price_of(trade: Trades, effort: Effort) -> Estimate:
    basis_point = trade.basis_point().item()
    aim = SIGMAS * effort.tolerance * basis_point
    rare = rare_payment(trade, trade.payoff.is_continuous())
    allowance = _TABLE_BP * basis_point * isinstance(trade.market, LocalVol)
    layout = Layout.of(trade)
    halvings = 0
    while True:
        tally = Tally([(trade, layout)], effort.seed, key=0, gaps=not layout.is_exact)
        usual = patience(effort) * _MOST_STEPS / tally.steps_a_path
        most = min(effort.max_paths, usual)
        count: float = min(FIRST_PATHS, most)
        while True:
            tally.extend(count)
            price, bias = _extrapolated(tally, rare)
            bias += allowance + PRECISION * (1e4 * basis_point + abs(price.value.item()))
            noise = price.error.item()
            if noise * (tally.n_paths / usual) ** 0.5 + bias > _POOR_BP * basis_point:
                most = min(effort.max_paths, _POOR_PATIENCE * usual)
            within_reach = max(aim, noise * (tally.n_paths / most) ** 0.5)
            if halvings < _MOST_HALVINGS and _is_too_biased(tally, within_reach):
                break
            room = max(aim - bias, aim / 3, 1e-300)
            if not noise > room or tally.n_paths >= most:
                return price.widened(bias / SIGMAS)
            count = next_count(tally.n_paths, min(noise / room, 10) ** _CAUTION, most)
        layout = layout.halved()
        halvings += 1


def _extrapolated(tally: Tally, rare: Tensor) -> tuple[Estimate, float]:
    """The price, and the bias that may be left in it. `rare` is what a path that was never drawn might add."""
    price = estimate_of(tally.means() + _CORRECTION * tally.gaps())
    stderr = price.stderr.maximum(rare / tally.n_paths)
    return Estimate(price.value, stderr, price.dof, tally.n_paths), _DOUBT * tally.gaps().mean().abs().item()
