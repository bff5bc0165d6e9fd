"""Measures the figures in docs/benchmarks.md, each beside its target. Run it with nothing else running.

python scripts/benchmark.py fixed_markets --only exchange --seeds 2
python scripts/benchmark.py differential --only barrier --seed 1
"""

import argparse
import importlib
import pkgutil
import platform

import torch

import benchmarks

SUITES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("common", "peers")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", help="a regular expression that picks rows by their label")
    parser.add_argument("--seeds", type=int, default=5, help="how many, where a suite repeats its runs")
    parser.add_argument("--seed", type=int, default=0, help="of the differential test's trades")
    parser.add_argument("--trades", type=int, default=1000, help="how many it draws, before --only picks")
    parser.add_argument("--jobs", type=int, help="its processes, of one thread each; default: one a core")
    parser.add_argument("--chains", nargs="*", default=[], metavar="PATH", help="option chains to fit")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for name in options.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {suite.__doc__.splitlines()[0]}\n")
        suite.main(options)


if __name__ == "__main__":
    main()
