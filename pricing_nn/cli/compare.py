"""`pricing-nn compare`."""

from argparse import Namespace
from pathlib import Path

from pricing_nn.evaluation.comparison import Comparison


def compare(folder: Path) -> Comparison:
    comparison = Comparison.read(folder)
    comparison.write(folder)
    print(f"\n{comparison.text()}\n\nWrote {folder / 'compare.html'} and compare.csv")
    return comparison


def run(options: Namespace) -> int:
    compare(options.folder)
    return 0
