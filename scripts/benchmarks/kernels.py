"""Heston's paths on one thread, eager and compiled, beside QuantLib's. Both take Andersen's steps."""

import os
import time
from argparse import Namespace
from unittest import mock

import numpy as np
import QuantLib as ql
import torch

import pricing_nn as pn
from benchmarks.common import at_least, header, one_thread, row, seconds
from benchmarks.heston import SKEWED
from benchmarks.peers import heston_process

STEPS = 100


def quantlib_rate(n_paths: int = 5000) -> float:
    uniforms = ql.UniformRandomSequenceGenerator(2 * STEPS, ql.UniformRandomGenerator(1))
    normals = ql.GaussianRandomSequenceGenerator(uniforms)
    generator = ql.GaussianMultiPathGenerator(
        heston_process(SKEWED, 1.0), ql.TimeGrid(1.0, STEPS), normals, False
    )
    return STEPS * n_paths / seconds(lambda: [generator.next() for _ in range(n_paths)])


def our_rate(n_paths: int, repeats: int = 3) -> float:
    simulator = pn.Simulator(SKEWED, 1.0, np.arange(1, STEPS + 1) / STEPS, dtype=torch.float32)
    taken = seconds(lambda: [chunk[0, -1, 0].item() for chunk in simulator.chunks(n_paths)], repeats)
    return STEPS * n_paths / taken


def main(options: Namespace) -> None:
    header("", "million steps a second", "times QuantLib")
    with one_thread():
        theirs = quantlib_rate()
        row("QuantLib", theirs / 1e6, "")
        with mock.patch.dict(os.environ, PRICING_NN_COMPILE="never"):
            ours = our_rate(2**17)
        row("float32, eager", ours / 1e6, ours / theirs)
        with mock.patch.dict(os.environ, PRICING_NN_COMPILE="soon"):
            start = time.perf_counter()
            our_rate(2**20, repeats=1)
            first = time.perf_counter() - start
            ours = our_rate(2**19)
        row("float32, compiled", ours / 1e6, at_least(ours / theirs, 15))
    print(f"\nThe first million paths took {first:.0f} s, with the wait for the compiler.")
