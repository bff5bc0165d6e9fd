"""The `pricing-nn` command."""

import argparse
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from pricing_nn.errors import Interrupted, PricingError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pricing-nn", description="Option pricing with neural networks.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("train", help="train a pricer, as in: train model=pinn asset=exchange")

    compare = commands.add_parser("compare", help="rank the trials of a sweep")
    compare.add_argument("folder", type=Path)
    return parser


def _guarded(command: Callable[[], int]) -> int:
    """The exit status, with a user's mistake told in one line."""
    try:
        return command()
    except PricingError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130


def train(arguments: list[str] | None = None) -> int:
    def command() -> int:
        from pricing_nn.cli.train import launch

        return launch(sys.argv[1:] if arguments is None else arguments)

    return _guarded(command)


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["train"]:  # Hydra reads the rest
        return train(arguments[1:])
    options = _parser().parse_args(arguments)
    return _guarded(lambda: import_module(f"pricing_nn.cli.{options.command}").run(options))
