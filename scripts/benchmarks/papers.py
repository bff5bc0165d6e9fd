"""The rainbow paper's four recipes. The error is the network's own, without the pricer's bounds."""

from argparse import Namespace

from benchmarks.common import at_most, header, row, train, wanted

PUBLISHED = {"call_mlp": 2.7e-4, "call_pinn": 3.2e-3, "exchange_mlp": 6.7e-4, "exchange_pinn": 1.06e-2}
# The smallest change that reaches the paper's figure, where the recipe as printed does not.
CHANGES = {"call_mlp": "network.activation=tanh optimizer.then={name:lm,steps:30,weight_decay:0}"}


def main(options: Namespace) -> None:
    header("recipe", "relative L2", "as a pricer", "RMSE", "R squared", "seconds")
    for name, published in PUBLISHED.items():
        for change in ["", *filter(None, [CHANGES.get(name)])]:
            if wanted(options, label := f"paper_{name} {change}".strip()):
                m = train(f"experiment={label}").metrics
                row(
                    label,
                    at_most(m["network_rel_l2"], published),
                    m["rel_l2"],
                    m["rmse"],
                    f"{m['r2']:.8f}",
                    m["train_seconds"],
                )
