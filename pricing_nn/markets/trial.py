"""Trials of a user's market, so that a slip in its class gives a short error and never a wrong price.

Each takes a market that is bound to trades, with their spots (n, d) and maturities (n or 1,).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Diffusion, Market, is_built_in
from pricing_nn.parameters import kinds_of, parameters_of

_PATHS = 64
_MOST_STEPS = 48
_REQUIRED = {Diffusion: ("drift", "diffusion"), Market: ("n_drivers", "forward", "typical_vol", "simulate")}


@torch.no_grad()
def try_market(market: Market, spot: Tensor, maturity: Tensor) -> None:
    """Refuses a missing method, a wrong shape, a method that mixes its rows, and NaN on the way to maturity."""
    kind = type(market)
    if is_built_in(market):
        return
    base = Diffusion if isinstance(market, Diffusion) else Market
    for method in _REQUIRED[base]:
        if getattr(kind, method) is getattr(base, method):
            raise InvalidInput(
                f"{kind.__name__} has no method {method}. Define it as in docs/your_market.md."
            )
    if not isinstance(market, Diffusion):
        return
    # A count of trades that no other axis is likely to have, or a wrong broadcast would pass.
    n = 7 if market.today(spot).shape[1] != 7 else 11
    rows = torch.linspace(0, len(spot) - 1, n, device=spot.device).long()
    market = _with_rows(market, rows)
    apart = torch.linspace(1, 0.9, n).to(spot)[:, None]  # so that no two trades are alike
    today = apart * market.today(spot[rows])
    for method in _REQUIRED[Diffusion]:
        _try_method(market, method, today)
    _try_scaling(market, today, spot.shape[1])
    _try_paths(market, spot[rows], maturity.max().item())


def _with_rows(market: Diffusion, rows: Tensor) -> Diffusion:
    numbers = parameters_of(market)
    return replace(market, **{name: value[rows % len(value)] for name, value in numbers.items()})


def _shapes(market: Market) -> str:
    kinds = kinds_of(type(market))
    axes = ("(n,)", "(n, assets)", "(n, assets, assets)")
    numbers = ", ".join(f"{name} {axes[kinds[name].asset_axes]}" for name in parameters_of(market))
    return f"For n trades, x is (..., n, state), t is (n,), and the numbers are tensors: {numbers}."


def _called(market: Diffusion, method: str, x: Tensor) -> Tensor:
    """Today's drift or diffusion at x, if it has the right shape."""
    label = f"{type(market).__name__}.{method}"
    try:
        value = getattr(market, method)(x.new_zeros(x.shape[-2]), x)
    except Exception as error:  # a user's method may raise anything
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InvalidInput(f"{label} failed: {cause:.160}. {_shapes(market)}") from None
    if not isinstance(value, Tensor):
        raise InvalidInput(f"{label} returned {type(value).__name__}. Return a torch tensor.")
    found = tuple(value.shape)
    if method == "drift" and found != x.shape:
        raise InvalidInput(f"{label} returned shape {found}, not x's {tuple(x.shape)}. {_shapes(market)}")
    if method == "diffusion" and found[:-1] != x.shape:
        raise InvalidInput(
            f"{label} returned shape {found} for x of {tuple(x.shape)}. It needs x's shape and then an axis "
            f"of drivers: for one driver, end with [..., None]. {_shapes(market)}"
        )
    return value


def _try_method(market: Diffusion, method: str, today: Tensor) -> None:
    """On paths, on a batch, and on one trade: all three must agree."""
    paths = today * today.new_tensor([1.0, 0.9, 1.1, 0.8, 1.2])[:, None, None]
    on_paths = _called(market, method, paths)[0]
    on_batch = _called(market, method, today)
    last = torch.tensor([len(today) - 1], device=today.device)
    alone = _called(_with_rows(market, last), method, today[last])
    _check_finite(market, method, today, on_batch)
    if not (_agree(on_paths, on_batch) and _agree(alone, on_batch[last])):
        raise InvalidInput(
            f"{type(market).__name__}.{method} gives a trade another value in a batch than alone. Index x from "
            f"its end, as in x[..., 0], and draw no random numbers. {_shapes(market)}"
        )


def _agree(first: Tensor, second: Tensor) -> bool:
    rounding = 1e4 * torch.finfo(first.dtype).eps
    return first.shape == second.shape and torch.allclose(
        first, second, rounding, rounding**2, equal_nan=True
    )


def _check_finite(market: Diffusion, method: str, x: Tensor, value: Tensor) -> None:
    broken = ~value.reshape(*x.shape[:-1], -1).isfinite().all(-1)
    if broken.any():
        state = ", ".join(f"{entry:.3g}" for entry in x[broken][0][:6].tolist())
        raise InvalidInput(
            f"{type(market).__name__}.{method} is NaN or infinite at x = [{state}]. A spot may reach 0, and a "
            "step may take a state below it: guard roots, powers and divisions, as in v.relu().sqrt()."
        )


def _try_scaling(market: Diffusion, today: Tensor, n_assets: int) -> None:
    if not market.scales_with_spot:
        return
    factor = torch.ones_like(today[0])
    factor[:n_assets] = 2
    drift, diffusion = (partial(_called, market, method) for method in _REQUIRED[Diffusion])
    if not (
        _agree(drift(factor * today), factor * drift(today))
        and _agree(diffusion(factor * today), factor[:, None] * diffusion(today))
    ):
        raise InvalidInput(
            f"{type(market).__name__} sets scales_with_spot, but twice the spots do not move twice as far. "
            "Remove that line."
        )


def _try_paths(market: Diffusion, spot: Tensor, maturity: float) -> None:
    n_steps = min(_MOST_STEPS, 1 + math.ceil(market.steps_a_year * maturity))
    times = torch.linspace(0, maturity, n_steps + 1).to(spot)[None]
    generator = torch.Generator().manual_seed(0)
    normals = torch.randn(market.n_drivers(spot), _PATHS, n_steps, generator=generator).to(spot)
    # Wider than true paths, since a long simulation goes further than these few.
    paths = market.simulate(spot, times, 1.5 * normals, list(range(n_steps + 1)))
    broken = ~paths.isfinite().all(3).flatten(0, 1).all(0)
    if not broken.any():
        return
    before = int(broken.nonzero()[0]) - 1
    x = paths[:, :, before]
    for method in _REQUIRED[Diffusion]:
        _check_finite(market, method, x, getattr(market, method)(times[:, before], x))
    raise InvalidInput(
        f"{type(market).__name__}'s paths overflow within {times[0, before + 1]:.3g} years. Check the units of "
        "its numbers, or raise its steps_a_year."
    )


def _around(method: Callable[[Tensor, Tensor], Tensor], x: Tensor, t: Tensor, n_assets: int) -> Tensor:
    """A drift or diffusion at states near x (n, s) and far from it."""
    turn = torch.arange(41).to(x)[:, None, None]
    spots = x[:, :n_assets] * 1.08 ** (turn - 20)
    states = x[:, n_assets:] * 3 ** turn.square().sin()
    return method(t.expand(len(x)), torch.cat([spots, states], 2))


@torch.no_grad()
def depends_on_time(market: Diffusion, spot: Tensor, times: Tensor) -> bool:
    """Whether the drift or the diffusion at `times` (n,) differs from today's."""
    today = market.today(spot)
    return not all(
        _agree(_around(method, today, times, spot.shape[1]), _around(method, today, 0 * times, spot.shape[1]))
        for method in (market.drift, market.diffusion)
    )


@torch.no_grad()
def trial_dynamics(market: Market, spot: Tensor, maturity: Tensor) -> Tensor:
    """Numbers that change if the market's dynamics do. Pricer files keep them, so they use no random generator."""
    times = maturity.max() * torch.linspace(0, 1, 9).to(spot)
    found = [market.discount(maturity)]
    if isinstance(market, Diffusion):
        today = market.today(spot)
        for method in (market.drift, market.diffusion):
            found += [_around(method, today, time, spot.shape[1])[turn::9] for turn, time in enumerate(times)]
    if not isinstance(market, Diffusion) or type(market).step is not Diffusion.step:
        shape = (market.n_drivers(spot), 4, len(times) - 1)
        noise = 2 * torch.arange(math.prod(shape)).to(spot).square().sin().view(shape)
        found.append(market.simulate(spot, times[None], noise, [len(times) - 1]))
    return torch.cat([part.flatten() for part in found])
