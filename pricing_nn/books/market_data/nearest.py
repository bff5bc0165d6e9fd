"""Whether a table of correlations is possible, and the nearest that is. A table is (d, d), with NaN for a gap."""

import numpy as np

from pricing_nn.parameters import EIGENVALUE_SLACK

_GAP_SLACK = 1e-5  # how well the search can tell that the gaps of a table can be filled
_MOST_TRIED = 24  # names that are left out one by one


def nearest_valid(table: np.ndarray) -> np.ndarray:
    """The correlation matrix that is nearest to the given entries in the Frobenius norm (Higham, 2002).

    It is V V' for unit rows V, so it is valid wherever the search stops (Rebonato and Jaeckel, 1999). V starts at
    full rank, since the search cannot raise that.
    """
    from scipy.optimize import minimize  # a valid table need not wait for it

    given = ~np.isnan(table)
    target = np.nan_to_num(table)

    def unit_rows(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = flat.reshape(table.shape)
        length = np.linalg.norm(rows, axis=1, keepdims=True)
        return rows / length, length

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        rows, length = unit_rows(flat)
        miss = given * (rows @ rows.T - target)
        slope = 4 * miss @ rows
        tangent = slope - rows * (slope * rows).sum(1, keepdims=True)
        return float((miss**2).sum()), (tangent / length).ravel()

    eigenvalues, vectors = np.linalg.eigh(target)
    start = vectors * np.sqrt(eigenvalues.clip(1e-2))
    options = {"maxiter": 1000, "maxcor": 5, "ftol": 1e-18, "gtol": 1e-10}
    rows, _ = unit_rows(minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x)
    return np.where(np.eye(len(table)), 1.0, (rows @ rows.T).clip(-1, 1))


def is_valid(table: np.ndarray) -> bool:
    """Whether it is positive semidefinite, or its gaps can be filled so that it is."""
    if np.linalg.eigvalsh(np.nan_to_num(table))[0] >= -EIGENVALUE_SLACK:
        return True
    return bool(np.isnan(table).any() and np.nanmax(abs(nearest_valid(table) - table)) < _GAP_SLACK)


def at_fault(table: np.ndarray) -> list[int]:
    """Of a table that is not valid: a few rows whose entries contradict each other, in order."""
    if np.isnan(table).any():
        blame = np.nansum((nearest_valid(table) - table) ** 2, 1)
    else:
        blame = abs(np.linalg.eigh(table)[1][:, 0])
    suspects = np.argsort(-blame, kind="stable").tolist()
    count = 3
    while count < len(table) and is_valid(table[np.ix_(suspects[:count], suspects[:count])]):
        count *= 2
    suspects = suspects[:count]
    for suspect in suspects[::-1] if len(suspects) <= _MOST_TRIED else []:
        others = [row for row in suspects if row != suspect]
        if not is_valid(table[np.ix_(others, others)]):
            suspects = others
    return sorted(suspects)
