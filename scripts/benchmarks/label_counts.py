"""Error against the number of exact labels: min_put on two assets over `gbm_ranges`, at a reduced budget."""

from argparse import Namespace

from benchmarks.common import header, row, train

RUN = (
    "asset=min_put market=gbm_ranges network.width=14 network.depth=2 optimizer.steps=50 "
    "optimizer.batch_size=2000 optimizer.resample_every=2 trainer.test_points=4000"
)


def main(options: Namespace) -> None:
    header("labels", "mlp, rms bp", "hybrid, rms bp", "pinn, rms bp")
    pinn = train(f"model=pinn {RUN}").metrics["rms_bp"]
    for n in (100, 1000, 10_000, 100_000):
        row(
            n,
            *(
                train(f"model={model} model.n_labels={n} {RUN}").metrics["rms_bp"]
                for model in ("mlp", "hybrid")
            ),
            pinn,
        )
