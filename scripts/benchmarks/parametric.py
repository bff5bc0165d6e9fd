"""One network for all of `gbm_ranges`. Errors are in bp, on uniform points and then on hard ones."""

from argparse import Namespace

from benchmarks.common import at_most, header, peak_gb, row, stored, train, wanted

EXACT, BASKET, RAINBOW = (0.02, 0.2), (0.3, 3), (1, 8)
TARGETS = {
    **{("pinn", asset, d): EXACT for asset, d in (("call", 1), ("put", 1), ("exchange", 2))},
    ("pinn", "basket_call", 5): BASKET,
    ("pinn", "basket_call", 20): BASKET,
    ("pinn", "basket_call", 100): (1, 5),
    **{(model, "min_put", 3): RAINBOW for model in ("mlp", "pinn", "hybrid")},
    ("mlp", "max_call", 3): RAINBOW,
    **{(model, "min_put", 5): (3, 20) for model in ("mlp", "pinn", "hybrid")},
}


def main(options: Namespace) -> None:
    header(
        "run",
        "rms",
        "max",
        "hard rms",
        "hard max",
        "reference's error",
        "delta",
        "vega",
        "gamma",
        "seconds",
        "peak GB",
    )
    for (model, asset, d), (rms, worst) in TARGETS.items():
        if not wanted(options, label := f"{model}, {asset} on {d}"):
            continue
        result = train(f"model={model} asset={asset} asset.n_assets={d} market=gbm_ranges")
        result.pricer.save(stored(f"{model}_{asset}_{d}"))
        m = result.metrics
        greeks = [
            at_most(m[f"{name}_rel_l2"], goal)
            if d == 3 or (asset, d) == ("basket_call", 5)
            else m[f"{name}_rel_l2"]
            for name, goal in (("delta", 0.01), ("vega", 0.01), ("gamma", 0.05))
        ]
        errors = [
            at_most(m["rms_bp"], rms),
            at_most(m["max_bp"], worst),
            m["hard_rms_bp"],
            m["hard_max_bp"],
            m["reference_error_bp"],
        ]
        row(label, *errors, *greeks, m["train_seconds"], peak_gb())
