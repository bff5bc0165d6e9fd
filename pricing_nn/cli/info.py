"""`pricing-nn info`."""

from argparse import Namespace

from pricing_nn.cli.imports import OwnParts
from pricing_nn.evaluation.report import summary, table, warning


def run(options: Namespace) -> int:
    pricer = OwnParts.of(options).load(options.pricer)
    sections = {"Domain": pricer.domain.describe()}
    if pricer.evidence:
        sections["Errors"] = summary(pricer)
    if origin := pricer.origin:
        versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
        network = ", ".join(f"{key} {value}" for key, value in pricer.surrogate.settings.items())
        sections["Origin"] = {key: str(origin[key]) for key in ("model", "seed", "created")} | {
            "network": network,
            "versions": versions,
        }
    for title, rows in sections.items():
        print(f"{title}\n{table(rows)}")
    if pricer.is_poor:
        print(warning(pricer))
    return 0
