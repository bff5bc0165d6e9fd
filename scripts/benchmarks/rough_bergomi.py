"""Rough Bergomi: the bias of steps beside the hybrid scheme's, and default pricers' errors in volatility.

The published network is Horvath, Muguruza and Tomas's, whose errors are read from their charts.
"""

import time
from argparse import Namespace
from functools import cache, partial

import torch

import pricing_nn as pn
from benchmarks.common import at_most, header, recipe, row, timed, trades_of, train, wanted
from pricing_nn.black import implied_width
from pricing_nn.engines.bergomi import VarianceNoise, parity_part, simulated_part, unit_grid
from pricing_nn.engines.monte_carlo.stepped import step_bias
from pricing_nn.normal import cdf
from pricing_nn.problem import sample, stream
from pricing_nn.problem.deviations import spot_at
from pricing_nn.simulation.bridge import RankedNoise, brownian_bridge

N_REPLICATES = 8
N_SMILES = 150
N_STRIKES = 6
REFERENCE_STEPS = 128  # twice the labels'
REFERENCE_PATHS = 2**17
MARKETS = {
    "McCrickerd and Pakkanen's": (pn.RoughBergomi(0.235**2, 0.07, 1.9, -0.9), 0.25),
    "roughest corner": (pn.RoughBergomi(0.16, 0.03, 3.0, -0.95), 2.0),
    "wildest corner": (pn.RoughBergomi(0.16, 0.12, 3.0, -0.95), 2.0),
}
DEVIATIONS = (-2.5, 0.0, 1.0, 2.5)  # of the strike above the forward


def vol_points(trades, prices):
    """Of calls or puts, along the last axis."""
    forward = trades.forward()
    strike = trades.rows(trades.payoff.strike)
    time_value = (prices / trades.discount() - trades.payoff(forward)) / strike
    return 100 * implied_width((forward[:, 0] / strike).log(), time_value) / trades.maturity.sqrt()


def noises(n_drivers, n_steps, like, purpose):
    return [
        RankedNoise(n_drivers, unit_grid(n_steps), like, stream(0, purpose, k)) for k in range(N_REPLICATES)
    ]


def our_prices(trades, n_steps, n_paths, purpose):
    """(2, replicates, n): on `n_steps`, and on half as many with the same noise."""
    size = min(n_paths // N_REPLICATES, 2**19 // n_steps)
    found = []
    for source in noises(2, n_steps, trades.spot, purpose):
        total = 0
        for _ in range(n_paths // N_REPLICATES // size):
            noise = VarianceNoise.of(source.draw(size))
            parts = list(trades.chunks(16 * N_STRIKES))
            levels = [
                torch.cat([simulated_part(part, own) for part in parts]) for own in (noise, noise.coarse)
            ]
            total = total + torch.stack(levels) * size
        found.append(parity_part(trades) + total / (n_paths // N_REPLICATES))
    return torch.stack(found, 1)


def hybrid_prices(market, trades, n_steps, n_paths):
    """(replicates, n): calls by Bennedsen, Lunde and Pakkanen's scheme, conditioned as McCrickerd and Pakkanen do."""
    hurst, eta, rho = market.hurst, market.vol_of_vol, market.spot_vol_corr
    length = trades.maturity[0].item() / n_steps
    lags = torch.arange(n_steps + 1.0, dtype=torch.float64)
    weights = ((2 * hurst) ** 0.5 * (lags ** (hurst + 0.5)).diff() / (hurst + 0.5)).float()
    compensator = (eta**2 * (lags[:-1] * length) ** (2 * hurst) / 4).float()
    spot = trades.spot
    side = torch.where(spot > 1, -1, 1)
    generator = torch.Generator().manual_seed(0)
    size = 2**19 // n_steps

    def block(source):
        motion = brownian_bridge(source.draw(size), unit_grid(n_steps))[0].contiguous()
        z = n_steps**0.5 * motion.diff(prepend=torch.zeros(size, 1))
        spectrum = torch.fft.rfft(z, 2 * n_steps) * torch.fft.rfft(weights, 2 * n_steps)
        singular = (1 - weights[0] ** 2).sqrt() * torch.randn(z.shape, generator=generator)
        volterra = torch.nn.functional.pad(
            (torch.fft.irfft(spectrum)[:, :n_steps] + singular)[:, :-1], (1, 0)
        )
        deviation = (market.variance * length) ** 0.5 * (
            eta * length**hurst * volterra / 2 - compensator
        ).exp()
        variance = deviation.square().sum(1).double()
        forward = spot * (rho * (deviation * z).sum(1) - rho**2 * variance / 2).exp()
        width = ((1 - rho**2) * variance).sqrt()
        d1 = forward.log() / width + width / 2
        return (side * (forward * cdf(side * d1) - cdf(side * (d1 - width)))).mean(1)

    count = max(1, n_paths // N_REPLICATES // size)
    means = [
        sum(block(source) for _ in range(count)) / count for source in noises(1, n_steps, spot, "hybrid")
    ]
    return (spot[:, 0] - 1).relu() + torch.stack(means)


def smile_row(label, scheme, trades, prices, seconds, counted=""):
    vols = vol_points(trades, prices.mean(0))
    errors = vol_points(trades, prices.mean(0) + prices.std(0) / len(prices) ** 0.5) - vols
    row(label, scheme, *(f"{vol:.2f} +- {error:.2f}" for vol, error in zip(vols, errors)), counted, seconds)


def smiles(options: Namespace) -> None:
    header(
        "market",
        "scheme, steps",
        *(f"vol at {k:+g} deviations" for k in DEVIATIONS),
        "bias counted in each",
        "CPU s",
    )
    for label, (market, maturity) in MARKETS.items():
        if not wanted(options, f"steps {label}"):
            continue
        call = pn.Contract(pn.Call())
        spots = (-torch.tensor(DEVIATIONS).double() * (market.variance * maturity) ** 0.5).exp()
        trades = trades_of(call, market, spots, maturity)
        for n_steps in (16, 64, 256):
            start = time.process_time()
            fine, coarse = our_prices(trades, n_steps, 2**20, "steps")
            gaps = fine - coarse
            bias = step_bias(trades, pn.Estimate(gaps.mean(0), gaps.std(0) / len(gaps) ** 0.5))
            points = vol_points(trades, fine.mean(0) + bias) - vol_points(trades, fine.mean(0))
            counted = ", ".join(f"{point:.2f}" for point in points)
            smile_row(label, f"ours, {n_steps}", trades, fine, time.process_time() - start, counted)
        for n_steps in (64, 512, 4096):
            start = time.process_time()
            prices = hybrid_prices(market, trades, n_steps, 2**16)
            smile_row(label, f"hybrid, {n_steps}", trades, prices, time.process_time() - start)


@cache
def reference(market):
    """Fresh calls, uniform in the domain, with their volatilities, standard errors and gaps to half the steps."""
    problem = recipe(f"model=mlp asset=call market={market}").problem
    rng = stream(0, "rough benchmark")
    n_smiles = N_SMILES if "hurst" in problem.ranges else N_SMILES // 5
    trades = sample(problem, n_smiles, rng)[torch.arange(n_smiles).repeat_interleave(N_STRIKES)]
    distance = torch.from_numpy(rng.uniform(-1, 1, len(trades))) * problem.market.most_deviations
    trades = trades.with_values(spot=spot_at(trades, distance)[:, None])
    fine, coarse = our_prices(trades, REFERENCE_STEPS, REFERENCE_PATHS, "reference")
    vols = vol_points(trades, fine.mean(0))
    errors = vol_points(trades, fine.mean(0) + fine.std(0) / len(fine) ** 0.5) - vols
    return trades, vols, errors, vols - vol_points(trades, coarse.mean(0))


def rms(values):
    return values.square().mean().sqrt().item()


def pricers(options: Namespace) -> None:
    header(
        "run",
        "rms, vol points",
        "max",
        "mean, % of the vol",
        "worst, %",
        "reference's noise; gap, rms points",
        "within the stated error, %",
        "whole run, CPU s",
    )
    row("published network", "", "", "0.15 to 0.6", "19", "", "", "")
    runs = [("rough_bergomi_ranges", "call", seed) for seed in range(min(options.seeds, 3))]
    for market, asset, seed in [*runs, ("rough_bergomi_ranges", "put", 3), ("rough_bergomi", "put", 0)]:
        label = f"market={market} asset={asset} seed={seed}"
        if not wanted(options, label):
            continue
        result, seconds = timed(partial(train, f"model=mlp {label}"))
        pricer = result.pricer
        calls, vols, errors, gaps = reference(market)
        trades = pricer.problem.bind({name: calls.values()[name] for name in pricer.problem.ranges})
        inputs = {name: trades.values()[name].flatten() for name in pricer.problem.ranges}
        prices = pricer.price(**inputs)
        misses = vol_points(trades, prices) - vols
        shares = 100 * misses.abs() / vols
        bar = pricer.error(**inputs)
        lowest = vol_points(trades, prices - bar).nan_to_num(0.0)
        is_covered = (lowest <= vols) & (vols <= vol_points(trades, prices + bar))
        row(
            label,
            at_most(rms(misses), 0.15),
            misses.abs().max().item(),
            shares.mean().item(),
            shares.max().item(),
            f"{rms(errors):.2g}; {rms(gaps):.2g}",
            100 * is_covered.double().mean().item(),
            seconds,
        )


def main(options: Namespace) -> None:
    smiles(options)
    print()
    pricers(options)
