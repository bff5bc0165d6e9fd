"""Path steps a second on one thread beside QuantLib, memory, and the GPU's share of its bandwidth."""

import subprocess
import sys
from argparse import Namespace

import numpy as np
import QuantLib as ql
import torch

import pricing_nn as pn
from benchmarks import peers
from benchmarks.common import at_least, at_most, header, one_thread, row, seconds

TIMES = np.arange(1, 101) / 100
TEN_MILLION = """
import resource, numpy as np, torch, pricing_nn as pn
pn.Simulator(pn.GBM(0.2), 1, np.arange(1, 101) / 100, dtype=torch.float32).expectation(lambda p: p[:, -1, 0], 10**7)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def quantlib_rate(n_paths: int = 20_000) -> float:
    normals = ql.GaussianRandomSequenceGenerator(
        ql.UniformRandomSequenceGenerator(100, ql.UniformRandomGenerator(1))
    )
    process = peers.process(1.0, 0.2, 0.05, 0.0)
    generator = ql.GaussianPathGenerator(process, 1.0, 100, normals, False)
    return 100 * n_paths / seconds(lambda: [generator.next() for _ in range(n_paths)])


def our_rate(dtype: torch.dtype, n_paths: int = 300_000, device: str = "cpu") -> float:
    simulator = pn.Simulator(pn.GBM(0.2, 0.05), 1.0, TIMES, dtype=dtype, device=device)
    return 100 * n_paths / seconds(lambda: sum(chunk[0, -1, 0] for chunk in simulator.chunks(n_paths)).item())


def main(options: Namespace) -> None:
    header("", "million steps a second", "times QuantLib")
    with one_thread():
        theirs = quantlib_rate()
        row("QuantLib", theirs / 1e6, "")
        for dtype, target in ((torch.float32, 25), (torch.float64, 7)):
            ours = our_rate(dtype)
            row(dtype, ours / 1e6, at_least(ours / theirs, target))
    peak = float(subprocess.run([sys.executable, "-c", TEN_MILLION], capture_output=True, check=True).stdout)
    print(f"\nTen million paths of 100 steps, peak GB: {at_most(peak, 1)}")
    if not torch.cuda.is_available():
        print("No GPU: its rate is unmeasured.")
        return
    block = torch.empty(2**28, device="cuda")
    writable = len(block) / seconds(lambda: block.fill_(1.0)[0].item())
    ours = our_rate(torch.float32, 2**24, "cuda")
    print(
        f"GPU: {ours / 1e9:.1f} billion steps a second, {at_least(ours / writable, 0.25)} of one write's rate"
    )
