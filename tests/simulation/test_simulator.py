import numpy as np
import pytest
import torch
from scipy import stats

import pricing_nn as pn
from pricing_nn.contracts import Grid
from pricing_nn.simulation import replicates

CORR = [[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]]
MARKET, SPOT, TIMES = (
    pn.GBM([0.1, 0.3, 0.5], 0.05, [0, 0.02, 0.08], CORR),
    [50, 100, 200],
    [0.01, 0.1, 0.5, 0.6, 2],
)
SAMPLINGS = ["pseudo", "antithetic", "sobol", "sobol_pca"]
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_moments_correlations_and_the_martingale(sampling, dtype, device):
    n, simulator = 40_000, pn.Simulator(MARKET, SPOT, TIMES, sampling, dtype=dtype, device=device)
    paths = simulator.paths(n)
    assert (paths.shape, paths.dtype, paths.device.type) == ((n, 6, 3), dtype, device)
    paths, times, vol = paths.cpu().double().numpy(), np.array([0, *TIMES])[:, None], np.array(MARKET.vol)
    assert (paths[:, 0] == SPOT).all()

    growth, step = 0.05 - np.array(MARKET.dividend), np.diff(times, axis=0)
    shocks = ((np.diff(np.log(paths), axis=1) - (growth - vol**2 / 2) * step) / (vol * step**0.5)).reshape(
        n, -1
    )
    noise = 5 * (4 / n) ** 0.5  # five standard errors of a variance, from half as many independent paths
    assert abs(shocks.mean(0)).max() < noise
    assert np.cov(shocks.T) == pytest.approx(np.kron(np.eye(5), CORR), abs=noise)
    assert (paths * np.exp(-growth * times) / SPOT).mean(0) == pytest.approx(1, abs=noise * 0.5)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_stated_errors_are_the_real_ones(sampling):
    def run(seed):
        simulator = pn.Simulator(pn.GBM(0.2), 1, [0.5, 1], sampling, seed)
        return simulator.expectation(lambda paths: (paths[:, -1, 0] - 1).relu(), 1024)

    true = 2 * stats.norm.cdf(0.1) - 1
    scores = np.array([(estimate.value - true) / estimate.stderr for estimate in map(run, range(60))])
    assert abs(scores.mean()) < 0.6 and 0.7 < scores.std() < 1.5


def test_sobol_points_are_balanced_however_they_are_drawn():
    (noise,) = replicates("sobol", 5, Grid(), torch.zeros(0).double(), 0, 1)
    points = torch.special.ndtr(torch.cat([noise.draw(n) for n in (100, 300, 624)], 1))[:, :, 0]
    assert (points * 1024).floor().sort().values.eq(torch.arange(1024)).all()  # one point in every cell
    assert len(((points[0] * 32).floor() * 32 + (points[1] * 32).floor()).unique()) == 1024


def test_chunks_are_bounded_and_are_the_paths():
    simulator = pn.Simulator(pn.GBM(0.2, corr=1), [1.0] * 120, np.linspace(0, 1, 21), "antithetic", seed=3)
    chunks = list(simulator.chunks(301))
    assert len(chunks) > 2 and torch.equal(torch.cat(chunks), simulator.paths(301))
    assert chunks[0].std(2).max() < 1e-4  # perfectly correlated assets move as one


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_chunk_stays_on_its_device_and_never_waits_for_it(sampling):
    """The meta device refuses both a tensor from the CPU and a question about its values."""
    assert next(pn.Simulator(MARKET, SPOT, TIMES, sampling, device="meta").chunks(64)).is_meta


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [0.5, 0.2]}, "rising order"),
        ({"times": [-1, 1]}, "0 or more"),
        ({"times": []}, "list of 1 to"),
        ({"spot": [1, 2]}, "2 entries"),
        ({"sampling": "halton"}, "Unknown sampling"),
        ({"n_paths": 0}, "n_paths is 0"),
        ({"n_paths": 10**9}, "chunks"),
    ],
)
def test_bad_requests_are_refused(change, message):
    arguments = {"market": MARKET, "spot": SPOT, "times": TIMES, "n_paths": 10} | change
    n_paths = arguments.pop("n_paths")
    with pytest.raises(pn.InvalidInput, match=message):
        pn.Simulator(**arguments).paths(n_paths)
