"""References that are three times finer than the error that they certify, or else a bound on that error.

A pricer's error e and the reference's noise s are independent, so the mean squared miss is e^2 + s^2.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.engines import Effort, reference_price
from pricing_nn.engines.engine import gathered
from pricing_nn.evaluation.metrics import in_chunks, rms
from pricing_nn.evaluation.points import Scored, effort_for, scored
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, stream
from pricing_nn.surrogates import Gated, PlainSurrogate
from pricing_nn.values import SIGMAS, Estimate

FINER = 3  # the pricer's rms error over the reference's rms standard error
MOST_WORK = 64  # of a refined test point, over that of its first reference
_ROUNDS = 4
_MARGIN = 1.25  # on a round's aim, since the error that sets it was measured through noise


def _own_error(miss: float, noise: float) -> float:
    return math.sqrt(max(miss**2 - noise**2, 0))


def is_fine(miss: float, noise: float) -> bool:
    """Whether a reference whose rms standard error is `noise` certifies an rms `miss`."""
    return FINER * noise <= _own_error(miss, noise)


def aim_for(miss: float, noise: float) -> float:
    """The standard error to ask of the next references. An error that is lost in the noise can only be closed in on."""
    return max(_own_error(miss, noise) / _MARGIN, noise) / FINER


def error_bound(miss: float, noise: float) -> float:
    """On the pricer's rms error. Points may share their paths, so their noise need not average out."""
    return miss + SIGMAS * noise


def bound_in_words(bound_bp: float) -> dict[str, str]:
    cause = f"at its limit of work, the reference is not {FINER} times finer than the error"
    return {"known only to be": f"below {bound_bp:.3g} bp rms: {cause}"}


def is_refined(pricer: Pricer) -> bool:
    """Not a smoothed form, whose thousands of points may err by less than any mesh or simulation can afford."""
    return not isinstance(pricer.surrogate, Gated) or isinstance(pricer.surrogate, PlainSurrogate)


def refined(points: Scored, prices: Tensor, limit: Effort) -> Scored:
    """Prices the noisy points again until the references certify `prices` (n,), or reach `limit.max_paths`.

    A new estimate replaces the old one: a standard error may stand for a bias, which would not average out.
    """
    trades, reference = points.trades, points.reference
    basis_point = trades.basis_point()
    aim = math.inf
    for attempt in range(_ROUNDS):
        noise_bp = reference.stderr / basis_point
        noise = rms(noise_bp)
        miss = rms((prices - reference.value) / basis_point)
        is_at_limit = noise > aim
        if is_at_limit or not math.isfinite(miss) or is_fine(miss, noise):
            break
        aim = aim_for(miss, noise)
        seed = int(stream(limit.seed, "finer references", attempt).integers(2**62))
        reference = _repriced(trades, reference, noise_bp > aim, replace(limit, tolerance=aim, seed=seed))
    return Scored(trades, reference)


def _repriced(trades: Trades, reference: Estimate, noisy: Tensor, effort: Effort) -> Estimate:
    rows = torch.arange(len(noisy), device=noisy.device)
    kept = reference.map(lambda value: value[~noisy])
    finer = reference_price(trades[noisy], effort)
    return gathered([(rows[~noisy], kept), (rows[noisy], finer)])


def scored_for(pricer: Pricer, n: int, seed: int, purpose: str, hard: bool = False) -> Scored:
    """Test points on the pricer's device, with references that are fine enough for it."""
    points = scored(pricer.problem, n, seed, purpose, hard, pricer.surrogate.device)
    if not is_refined(pricer):
        return points
    first = effort_for(pricer.problem, int(stream(seed, f"finer {purpose}").integers(2**62)), n)
    prices = in_chunks(pricer.value, points.trades, pricer.surrogate.row_size)
    return refined(points, prices, replace(first, max_paths=MOST_WORK * first.max_paths))
