"""What the commands that write a book's report into a folder share."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from pricing_nn.books.market_data import MarketData
from pricing_nn.cli.paths import check_output
from pricing_nn.cli.price import input_files
from pricing_nn.errors import InvalidInput


class Report(Protocol):
    def save(self, folder: str | Path) -> None: ...


def check_folder(options: Namespace, data: MarketData | None, files: Iterable[str]) -> None:
    """Before any work: these files can be written in the output folder, and spoil no input."""
    if data and options.output.resolve() == options.market.resolve():
        raise InvalidInput(
            f"{options.output} is the market, which the results would spoil. Name another folder."
        )
    for name in files:
        check_output(options.output / name, input_files(options, data))


def deliver(report: Report, options: Namespace) -> None:
    """Saves it and prints it. The results may have taken hours, so they go elsewhere if they must."""
    try:
        report.save(options.output)
    except InvalidInput as failure:
        print(report, file=sys.stderr)
        try:
            spare = tempfile.mkdtemp(prefix=f"{options.command}-")
            report.save(spare)
        except (OSError, InvalidInput):
            raise InvalidInput(
                f"{failure} The temporary folder has no room for the results either."
            ) from None
        raise InvalidInput(f"{failure} The results are in {spare} instead.") from None
    print(report)
    print(f"Wrote {options.output / 'report.html'}, and the tables beside it.")
