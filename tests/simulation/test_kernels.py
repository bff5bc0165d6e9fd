"""Only the first two tests meet torch's compiler. For the others a stand-in records what it is asked."""

import math
import shutil
from types import SimpleNamespace

import pytest
import torch

import pricing_nn as pn
from pricing_nn import kernels
from pricing_nn.books import bar
from pricing_nn.contracts import Grid
from pricing_nn.simulation import inversion
from pricing_nn.simulation.bridge import bridge_matrix, brownian_bridge, ranked_scrambles

HESTON = pn.Heston(0.04, 0.05, 1.5, 0.9, -0.7, rate=0.03)


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """As in a new process, with an empty cache."""
    monkeypatch.setattr(kernels, "_variants", {})
    monkeypatch.setattr(kernels, "_compiled", [])
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PRICING_NN_COMPILE", "auto")


def heston_paths():
    return pn.Simulator(HESTON, 1, [0.5, 1], dtype=torch.float32).paths(64)


def test_compiled_equals_eager(monkeypatch):
    """It uses the real cache, so only a machine's first run waits for the compiler."""
    eager = heston_paths()
    monkeypatch.setattr(kernels, "_variants", {})
    monkeypatch.setattr(kernels, "_compiled", [])
    monkeypatch.setattr(kernels, "TRIAL_SECONDS", 0)
    monkeypatch.setenv("PRICING_NN_COMPILE", "soon")
    compiled = heston_paths()
    if not kernels._compiled and not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    assert {variant.source.__name__ for variant in kernels._compiled} == {"_step", "normals_of_words"}
    assert compiled.numpy() == pytest.approx(eager.numpy(), rel=1e-4)


def test_without_a_cpp_compiler_the_results_are_the_eager_ones(fresh, monkeypatch, caplog):
    from torch._inductor import config

    monkeypatch.setattr(kernels, "TRIAL_SECONDS", 0)
    monkeypatch.setenv("PRICING_NN_COMPILE", "soon")
    x = torch.linspace(0, 1, 7)
    with config.patch({"cpp.cxx": ("no-such-compiler",)}), caplog.at_level("INFO", kernels.__name__):
        growth = kernels.kernel(lambda x: x.exp() - 1)
        assert torch.equal(growth(x), x.exp() - 1) and torch.equal(growth(x), x.exp() - 1)
    (record,) = [record for record in caplog.records if record.name == kernels.__name__]  # it tried once
    assert "C++ compiler" in record.getMessage() and not kernels._compiled


@pytest.fixture
def job(fresh, monkeypatch):
    """Runs rounds that take a second each on a false clock, and gives the one in which it compiled."""
    clock, compiled_at = [0.0], []

    def slow(x):
        clock[0] += 1
        return x + 1

    def run(rounds, x=None):
        clock[0] = 0.0
        compiled_at.clear()
        kernels._variants.clear()
        kernels._compiled.clear()
        for _ in kernels.repeated(range(rounds)):
            assert kernels.kernel(slow)(torch.zeros(2) if x is None else x)[0] == 1
        return compiled_at

    monkeypatch.setattr(kernels, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(torch, "compile", lambda source, **_: compiled_at.append(clock[0]) or source)
    return run


def test_a_job_compiles_at_its_start_if_that_repays_and_a_warm_cache_lowers_the_bar(job):
    assert job(15) == []
    assert job(100) == [1]
    assert job(15) == [1]
    assert job(15, torch.zeros(3)) == []  # another shape is not in the cache
    assert job(3) == []


def test_derivatives_are_never_compiled(job):
    assert job(100, torch.zeros(2, requires_grad=True)) == []


def test_an_unknown_mode_is_refused(monkeypatch):
    monkeypatch.setenv("PRICING_NN_COMPILE", "yes")
    with pytest.raises(pn.InvalidInput, match="PRICING_NN_COMPILE"):
        heston_paths()


def test_the_bar_shows_a_wait_for_the_compiler(fresh, monkeypatch, capsys):
    monkeypatch.setattr(bar, "_DELAY", 0)
    monkeypatch.setattr(bar, "_LOG_INTERVAL", 0)
    monkeypatch.setattr(kernels, "TRIAL_SECONDS", 0)
    monkeypatch.setenv("PRICING_NN_COMPILE", "soon")
    monkeypatch.setattr(torch, "compile", lambda source, **_: source)
    shown = bar.Bar(True, lines=True)
    with shown.counting(1, "trades"):
        shown.begin("pricing")
        heston_paths()
    assert "pricing, waiting for the compiler" in capsys.readouterr().err


def test_the_polynomial_inverse_is_right_to_float32_in_both_tails():
    ends = 1 - 2.0 ** -torch.arange(1, 25)
    x = torch.cat([torch.linspace(-0.999, 0.999, 2000), ends, -ends])
    assert inversion.polynomial_erfinv(x).numpy() == pytest.approx(x.double().erfinv().numpy(), rel=1e-6)
    extremes = inversion.normals_of_words(torch.tensor([0, -1], dtype=torch.int32))
    assert extremes.tolist() == pytest.approx([-5.41998, 5.41998], abs=1e-4)  # ndtri(2^-25)


def test_the_bridge_gives_a_brownian_motion():
    grid = Grid.of({"dates": (0.001, 0.3, 0.31), "steps": 7}, 1.0)
    times, matrix = torch.tensor(grid.fractions[1:]).double(), bridge_matrix(grid)
    assert torch.allclose(matrix @ matrix.T, times[:, None].minimum(times))
    normals = torch.randn(3, 5, grid.n_steps)
    assert torch.allclose(brownian_bridge(normals, grid), normals @ matrix.T.float(), atol=1e-6)


def test_ranked_normals_are_balanced_at_first_and_then_as_good_as_independent():
    noise = ranked_scrambles(4, Grid.of({"steps": 300}, 1.0), torch.zeros(0), 0)[0]
    normals = torch.cat([noise.draw(n) for n in (2, 2, 252, 256, 1536)], 1).double()
    cells = (torch.special.ndtr(normals[:, :, 0]) * 64).long()
    assert all(driver.bincount().eq(32).all() for driver in cells)
    late = normals[:, :, 100:]
    scores = late.mean(1) * math.sqrt(2048)
    assert abs(scores.mean()) < 0.15 and scores.std() == pytest.approx(1, abs=0.1)
    assert (late[0] * late[1]).mean().abs() < 0.01 and late.var() == pytest.approx(1, abs=0.01)
