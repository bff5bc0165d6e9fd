"""The Greeks that a file of labels implies, from the labels around each held-out one."""

import torch
from torch import Tensor

from pricing_nn.evaluation.held_out import HeldOut, input_columns
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.pricer import Pricer
from pricing_nn.values import Estimate, sigmas

LABELS_AN_AXIS = 20  # with k inputs there must be this many to the power of k, or no label is near another
NEIGHBOURS_A_TERM = 3
MOST_LABELS = 200_000


def label_greeks(pricer: Pricer, labels: HeldOut, greeks: dict[str, Tensor]) -> dict[str, Estimate]:
    """A reference for those of `greeks` that the labels can measure. Its rows are the first of the labels.

    The error of a Greek is a derivative of the error of the price. So around each trade a quadratic is fitted
    to the pricer's misses on the nearest labels, and its slopes and curvatures are taken off the Greeks.
    """
    domain = pricer.domain
    if (
        domain.degree is not None and domain.anchor is None
    ):  # rescaled, the spots no longer move one at a time
        return {}
    trades = labels.trades[:MOST_LABELS]
    inputs = {name: input_columns(trades, name) for name in pricer.problem.ranges}
    inputs = {name: columns for name, columns in inputs.items() if columns.min() < columns.max()}
    names = [name for name, columns in inputs.items() for _ in range(columns.shape[1])]
    if "spot" not in inputs or pricer.evidence["label_gaps"] or len(trades) < LABELS_AN_AXIS ** len(names):
        return {}
    misses = in_chunks(pricer.value, trades, pricer.surrogate.row_size) - labels.prices[:MOST_LABELS]
    fit = _local_quadratics(torch.cat(list(inputs.values()), 1), misses, len(greeks["delta"]))
    if fit is None:
        return {}
    slopes, curvatures = fit

    def columns(name: str) -> list[int]:
        return [index for index, own in enumerate(names) if own == name]

    spots = columns("spot")
    found = {
        "delta": slopes.map(lambda value: value[:, spots]),
        "gamma": curvatures.map(lambda value: value[:, spots][:, :, spots]),
    }
    for greek, name in trades.greek_inputs().items():
        if name in inputs and name not in ("maturity", "corr"):
            own = columns(name)
            found[greek] = Estimate(slopes.value[:, own], slopes.stderr[:, own], slopes.dof)
    if "maturity" in inputs and "elapsed" not in inputs:
        (column,) = columns("maturity")
        found["theta"] = Estimate(-slopes.value[:, column], slopes.stderr[:, column], slopes.dof)
    return {
        name: Estimate(ours - found[name].value.view_as(ours), found[name].stderr.view_as(ours), slopes.dof)
        for name, ours in greeks.items()
        if name in found
    }


def _local_quadratics(inputs: Tensor, values: Tensor, count: int) -> tuple[Estimate, Estimate] | None:
    """The gradient (count, k) and Hessian (count, k, k) of `values` (n,) at the first rows of `inputs` (n, k).

    None if many a neighbourhood does not span them, as on a grid that is far finer along one axis.
    """
    from scipy.spatial import KDTree

    k = inputs.shape[1]
    first, second = torch.triu_indices(k, k)
    n_terms = 1 + k + len(first)
    spread = inputs.std(0).clamp(min=1e-12)
    scaled = inputs / spread
    _, nearest = KDTree(scaled.numpy()).query(scaled[:count].numpy(), NEIGHBOURS_A_TERM * n_terms)
    steps = scaled[nearest] - scaled[:count, None]  # (count, neighbours, k)
    design = torch.cat([torch.ones_like(steps[..., :1]), steps, steps[..., first] * steps[..., second]], 2)
    spanned = torch.linalg.matrix_rank(design, rtol=1e-9) == n_terms
    if not spanned.all():
        return None
    inverse = torch.linalg.pinv(design, rtol=1e-9)
    observed = values[nearest][..., None]
    coefficients = inverse @ observed
    dof = (NEIGHBOURS_A_TERM - 1) * n_terms
    scatter = (observed - design @ coefficients).norm(dim=1) / dof**0.5
    # A quadratic flattens what it fits, so each coefficient may be out by its own size too.
    stderr = scatter * inverse.norm(dim=2) + coefficients[..., 0].abs() / sigmas(dof)
    fit = Estimate(coefficients[..., 0], stderr, dof)

    def hessian(terms: Tensor) -> Tensor:
        upper = terms.new_zeros(count, k, k)
        upper[:, first, second] = terms[:, 1 + k :]
        return (upper + upper.mT) / spread.outer(spread)

    return fit.map(lambda terms: terms[:, 1 : 1 + k] / spread), fit.map(hessian)
