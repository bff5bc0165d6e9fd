"""Seconds a Levenberg-Marquardt step, with the residual by autograd and with derivatives carried forward."""

from argparse import Namespace

from benchmarks.common import header, row, train

CASES = [
    ("exchange", 2),
    ("basket_call", 2),
    ("basket_call", 5),
    ("basket_call", 20),
    ("min_put", 2),
    ("min_put", 3),
]


def main(options: Namespace) -> None:
    header("problem", "autograd", "forward")
    for asset, d in CASES:
        run = f"asset={asset} asset.n_assets={d} trainer.max_steps=4 trainer.test_points=8"
        row(
            f"{asset} on {d}",
            *(
                train(f"{run} model.derivatives={way}").metrics["train_seconds"] / 4
                for way in ("autograd", "forward")
            ),
        )
