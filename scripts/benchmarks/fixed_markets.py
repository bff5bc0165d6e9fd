"""Default runs on one market each. A figure is the worst over the seeds and over two other markets."""

from argparse import Namespace

from benchmarks.common import at_most, header, peak_gb, row, train, wanted

EXCHANGE = {"rel_l2": 2e-6, "max_error": 2e-5, "delta_rel_l2": 1e-5, "gamma_rel_l2": 1e-3}
RAINBOW = {"rms_bp": 0.5, "max_bp": 5}
TARGETS = {
    ("pinn", "call", 1): {"rel_l2": 1e-6},
    ("pinn", "exchange", 2): EXCHANGE,
    ("mlp", "call", 1): {"rel_l2": 1e-6},
    ("mlp", "exchange", 2): {"rel_l2": 5e-6},
    ("pinn", "basket_call", 5): {"rms_bp": 0.1, "max_bp": 1},
    **{("pinn", asset, d): RAINBOW for asset in ("max_call", "min_put") for d in (2, 3)},
}


def other_markets(d: int) -> list[str]:
    calm, wild = [0.12, 0.18, 0.15, 0.1, 0.22], [0.55, 0.3, 0.45, 0.35, 0.5]
    return [
        f"market.vol={str(vols[:d]).replace(' ', '')} market.corr={corr} market.rate={rate} seed={seed}"
        for vols, corr, rate, seed in ((calm, 0.8, -0.005, 11), (wild, -0.1, 0.07, 12))
    ]


def main(options: Namespace) -> None:
    header("run", "markets", "error (target)", "seconds")
    for (model, asset, d), targets in TARGETS.items():
        if not wanted(options, label := f"{model}, {asset} on {d}"):
            continue
        groups = {"default": [f"seed={seed}" for seed in range(options.seeds)], "other": other_markets(d)}
        for name, variants in groups.items():
            runs = [train(f"model={model} asset={asset} asset.n_assets={d} {v}").metrics for v in variants]
            errors = [
                f"{key} {at_most(max(run[key] for run in runs), goal)}" for key, goal in targets.items()
            ]
            row(label, name, "; ".join(errors), max(run["train_seconds"] for run in runs))
    print(f"\nPeak memory, GB: {at_most(peak_gb(), 2)}")
