"""Heston and rough Bergomi fitted to quotes, European and American. Times are CPU seconds on one thread.

python scripts/benchmark.py model_fits --chains dax_vols.csv spx_vols.csv
"""

from argparse import Namespace

from benchmarks.common import one_thread, wanted
from benchmarks.model_fits import americans, europeans

PARTS = {
    "tables": europeans.tables,
    "cash dividends": europeans.cash_dividends,
    "rough_bergomi": europeans.rough_bergomi,
    "premiums": americans.premiums,
    "american pricer": americans.through_a_pricer,
}


def main(options: Namespace) -> None:
    for label, part in PARTS.items():
        if wanted(options, label):
            print(f"### {label}\n")
            with one_thread():
                part(options)
            print()
