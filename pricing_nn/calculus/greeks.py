"""Greeks by autograd, by bumping, and from each other."""

from collections.abc import Callable, Collection
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.calculus.pde import PriceFunction, gradient
from pricing_nn.contracts import Grid
from pricing_nn.problem import Trades

GridPrice = Callable[[Grid, Trades], Tensor]
GREEK_OF = {
    "maturity": "theta",
    "vol": "vega",
    "rate": "rho",
    "dividend": "dividend_rho",
    "corr": "corr_delta",
}


def autograd_greeks(price: PriceFunction, trades: Trades, inputs: Collection[str] = ()) -> dict[str, Tensor]:
    """The price, delta and gamma, and the derivative in each of `inputs`."""
    values = trades.values()
    differentiable = torch.is_grad_enabled() and any(value.requires_grad for value in values.values())
    with torch.inference_mode(False), torch.enable_grad():
        trades = trades.map(lambda value: value.clone() if value.is_inference() else value)
        leaves = {
            k: trades.rows(values[k], *values[k].shape[1:]).clone().requires_grad_()
            for k in ("spot", *inputs)
        }
        value = price(trades.with_values(**leaves))
        delta, *slopes = gradient(value, list(leaves.values()), create_graph=True)
        gamma = torch.stack(
            [gradient(row, [leaves["spot"]], differentiable)[0] for row in delta.unbind(1)], 1
        )
    greeks = {"price": value, "delta": delta, "gamma": (gamma + gamma.mT) / 2}
    for name, slope in zip(inputs, slopes):
        greeks[GREEK_OF[name]] = -slope if name == "maturity" else slope
    if "corr" in inputs:
        greeks["corr_delta"] = _off_diagonal(greeks["corr_delta"] + greeks["corr_delta"].mT)
    return greeks if differentiable else {name: greek.detach() for name, greek in greeks.items()}


def _off_diagonal(matrix: Tensor) -> Tensor:
    return matrix - matrix.diagonal(0, 1, 2).diag_embed()


def complete_european(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, Tensor]:
    """Adds the missing Greeks of a European price, which under GBM follow from its delta and gamma.

    The price is a discounted function of the forwards and of covariance x maturity alone, and the PDE
    ties its slope in the covariance to gamma.
    """
    market, spot, maturity = trades.market, trades.spot, trades.maturity
    exposure = spot * greeks["delta"]
    convexity = spot[:, :, None] * greeks["gamma"] * spot[:, None, :]
    carry = market.rate * greeks["price"] - (market.growth() * exposure).sum(1)
    pairs = market.vol[:, :, None] * convexity * market.vol[:, None, :]
    derived = {
        "vega": maturity[:, None] * (market.corr * convexity * market.vol[:, None, :]).sum(2),
        "theta": carry - (market.corr * pairs).sum((1, 2)) / 2,
        "rho": maturity * (exposure.sum(1) - greeks["price"]),
        "dividend_rho": -maturity[:, None] * exposure,
        "corr_delta": maturity[:, None, None] * _off_diagonal(pairs),
    }
    return derived | greeks


def bumped_spot_greeks(price: PriceFunction, trades: Trades, size: float = 0.1) -> dict[str, Tensor]:
    """The price, delta and gamma by central differences. `price` must reuse its random numbers.

    Unlike pathwise derivatives, differences see jumps and kinks. The bump is `size` standard
    deviations; a tenth biases them by about 0.1%.
    """
    d = trades.n_assets
    width = (trades.market.vol * trades.maturity.sqrt()[:, None]).clamp(1e-3, 0.3)
    bump = size * width * trades.spot.maximum(1e-4 * trades.level()[:, None])
    centre, eye = trades.spot.maximum(bump), torch.eye(d).to(bump)

    def at(direction: Tensor) -> Tensor:
        return price(trades.with_values(spot=centre + direction * bump))

    middle = at(0 * eye[0])
    up, down = (torch.stack([at(sign * unit) for unit in eye], 1) for sign in (1, -1))
    bend = up + down - 2 * middle[:, None]
    gamma = bend.diag_embed()
    for i, j in torch.triu_indices(d, d, 1).T.tolist():
        both = at(eye[i] + eye[j]) + at(-eye[i] - eye[j]) - 2 * middle
        gamma[:, i, j] = gamma[:, j, i] = (both - bend[:, i] - bend[:, j]) / 2
    value = middle if torch.equal(centre, trades.spot) else price(trades)
    return {
        "price": value,
        "delta": (up - down) / (2 * bump),
        "gamma": gamma / (bump[:, :, None] * bump[:, None, :]),
    }


def calendar_theta(price: GridPrice, trades: Trades, grid: Grid) -> Tensor:
    """For listed dates, which all come nearer as time passes."""
    delay = min(0.03, grid.fractions[1] / 2)
    later, sooner = (
        price(replace(grid, delay=x), trades.with_values(maturity=trades.maturity * (1 + x)))
        for x in (delay, -delay)
    )
    return (sooner - later) / (2 * delay * trades.maturity).clamp(min=1e-100)


def bumped_market_greeks(
    price: GridPrice, trades: Trades, grid: Grid, inputs: Collection[str]
) -> dict[str, Tensor]:
    """The derivative in each of `inputs` by central differences, on common random numbers."""
    values, d, greeks = trades.values(), trades.n_assets, {}
    eye = torch.eye(d).to(trades.spot)

    def slope(name: str, bump: Tensor, direction: Tensor | float = 1.0) -> Tensor:
        """`bump` is (n or 1,). A volatility or maturity of 0 is bumped upwards only."""
        move = bump.view(-1, *[1] * (values[name].ndim - 1)) * direction
        low = (values[name] - move).relu() if name in ("vol", "maturity") else values[name] - move
        up, down = (price(grid, trades.with_values(**{name: value})) for value in (low + 2 * move, low))
        return (up - down) / (2 * bump)

    small = trades.spot.new_full((1,), 2e-3)
    for name in inputs:
        if name == "vol":
            bumps = (0.03 * values[name]).clamp(min=1e-3)
            greeks["vega"] = torch.stack([slope(name, bumps[:, i], eye[i]) for i in range(d)], 1)
        elif name == "dividend":
            greeks["dividend_rho"] = torch.stack([slope(name, small, unit) for unit in eye], 1)
        elif name == "rate":
            greeks["rho"] = slope(name, small)
        elif name == "maturity" and trades.contract.has_listed_dates:
            greeks["theta"] = calendar_theta(price, trades, grid)
        elif name == "maturity":
            greeks["theta"] = -slope(name, (0.03 * trades.maturity).clamp(min=1e-6))
        elif name == "corr":
            # A matrix that is singular has no room to move, and its sensitivities are left as NaN.
            room = (torch.linalg.eigvalsh(values[name])[:, 0] / 2).clamp(max=0.02)
            room, greeks["corr_delta"] = (
                torch.where(room > 1e-6, room, 0),
                trades.spot.new_zeros(len(trades), d, d),
            )
            for i, j in torch.triu_indices(d, d, 1).T.tolist():
                pair = eye[i].outer(eye[j]) + eye[j].outer(eye[i])
                greeks["corr_delta"] += slope(name, room, pair)[:, None, None] * pair
    return greeks
