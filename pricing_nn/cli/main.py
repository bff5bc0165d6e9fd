"""The `pricing-nn` command."""

import argparse
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from pricing_nn.cli import console
from pricing_nn.errors import Interrupted, PricingError


def _add_broker_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("for the options in a broker's position file that do not say")
    group.add_argument("--exercise", choices=["american", "european"])
    group.add_argument("--multiplier", type=float, metavar="SHARES", help="of one contract, such as 100")


def _add_worker_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("for a large book")
    group.add_argument("--jobs", type=int, metavar="N", help="processes; by default one a core, if that pays")
    group.add_argument("--launcher", choices=["joblib", "slurm", "submitit_local"], default="joblib")
    group.add_argument(
        "--launcher-setting",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="of submitit, such as partition=short; may be repeated",
    )
    group.add_argument(
        "--work", type=Path, metavar="FOLDER", help="keeps its finished parts; by default ~/.cache/pricing_nn"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pricing-nn", description="Option pricing with neural networks.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("train", help="train a pricer, as in: train model=pinn asset=exchange")

    compare = commands.add_parser("compare", help="rank the trials of a sweep")
    compare.add_argument("folder", type=Path)

    def add_book_options(command: argparse.ArgumentParser) -> None:
        command.add_argument("--date", help="today, such as 2026-03-02, for a book with expiry dates")
        command.add_argument(
            "--keep",
            action="append",
            default=[],
            metavar="COLUMN",
            help="a column that looks like a term but is only a note; may be repeated",
        )
        command.add_argument(
            "--dynamics",
            metavar="NAME",
            help="gbm, local_vol, heston or rough_bergomi, for the rows that name none; by default, that whose "
            "numbers a row has. In price, several with commas between them are put side by side",
        )
        command.add_argument("--device", default="cpu", help="where to compute: cpu (the default) or cuda")

    def add_own_parts(command: argparse.ArgumentParser) -> None:
        for flag, part in (("payoff", "payoff"), ("market-class", "market"), ("network", "network")):
            command.add_argument(
                f"--{flag}",
                action="append",
                default=[],
                metavar="MODULE.NAME",
                help=f"a {part} of your own, by import path; may be repeated",
            )

    price = commands.add_parser("price", help="price a book of trades")
    solve = commands.add_parser("solve", help="find the coupon, strike or barrier that gives a price")
    solve.add_argument(
        "--for", dest="term", required=True, metavar="TERM", help="such as period_coupon or vol"
    )
    solve.add_argument("--target", default="1", metavar="PRICE", help="1 by default; or a column of prices")
    for command in (price, solve):
        command.add_argument("book", type=Path, help="a CSV or .xlsx file with a row a trade")
        command.add_argument(
            "--market",
            type=Path,
            metavar="FOLDER",
            help="today's spots, curves, volatilities, dividends and correlations; or one workbook",
        )
        command.add_argument(
            "--repair-corr",
            action="store_true",
            help="take the nearest valid correlations, if the market's are not positive semidefinite",
        )
        command.add_argument(
            "--pricer", type=Path, action="append", default=[], metavar="FILE", help="may be repeated"
        )
        command.add_argument(
            "--greeks",
            action="store_true",
            help="add delta, gamma, vega, theta, rho, the slopes in the market's numbers, and their errors",
        )
        add_book_options(command)
        command.add_argument(
            "--scenarios", type=Path, metavar="FILE", help="add the profit and loss under these shocks"
        )
        command.add_argument(
            "--plot", type=Path, metavar="PNG", help="of the scenarios; by default beside the output"
        )
        command.add_argument(
            "--tolerance",
            type=float,
            default=0.5,
            metavar="BP",
            help="the error that simulations aim at (0.5); the aims of Greeks move in proportion",
        )
        command.add_argument("-o", "--output", type=Path, metavar="CSV", help="by default, standard output")
        _add_broker_options(command)
        _add_worker_options(command)

    risk = commands.add_parser("risk", help="add up a book's risk, and write its report")
    exposure = commands.add_parser("exposure", help="simulate a netted book's exposure by date")
    for command in (risk, exposure):
        command.add_argument("book", type=Path, help="a CSV or .xlsx file with a row a trade")
        command.add_argument("--market", type=Path, metavar="FOLDER", help="as for price")
        command.add_argument("--repair-corr", action="store_true", help="as for price")
        command.add_argument(
            "--pricer", type=Path, action="append", default=[], metavar="FILE", help="may be repeated"
        )
        add_book_options(command)
        command.add_argument("--currency", help="of the totals, which a book in several needs")
        command.add_argument(
            "-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the files"
        )
        _add_broker_options(command)
        add_own_parts(command)
    risk.add_argument(
        "--scenarios", type=Path, metavar="FILE", help="add their profits, value at risk and shortfall"
    )
    risk.add_argument("--ladder", action="store_true", help="add a grid of moves in all spots and vols")
    risk.add_argument(
        "--tolerance", type=float, default=3.0, metavar="BP", help="the error that simulations aim at (3)"
    )
    _add_worker_options(risk)
    exposure.add_argument("--paths", type=int, default=10_000, metavar="N", help="of the market (10000)")
    exposure.add_argument(
        "--dates",
        default="50",
        help="a count, spread evenly to the last maturity (50); or a list, such as 1M,6M,2027-06-18",
    )
    exposure.add_argument("--seed", type=int, default=0, help="of the paths (0)")

    calibrate = commands.add_parser("calibrate", help="fit an option chain, and write a market folder")
    calibrate.add_argument(
        "chain", type=Path, help="Cboe's or yfinance's export, or a table of bids and asks, prices or vols"
    )
    calibrate.add_argument("--underlying", required=True, metavar="NAME", help="its name in the folder")
    calibrate.add_argument("--date", help="of the quotes, such as 2026-03-02; by default, the file's")
    calibrate.add_argument("--spot", type=float, help="by default, the file's, or from put-call parity")
    calibrate.add_argument("--rate", type=float, help="a flat zero rate; by default, likewise")
    calibrate.add_argument("--dividend", type=float, help="a flat yield; by default, likewise")
    calibrate.add_argument("--currency", help="by default, the file's, or the folder's only one")
    calibrate.add_argument(
        "--dynamics", metavar="NAME", help="local_vol (a surface, and the default), heston or rough_bergomi"
    )
    calibrate.add_argument("--american", action="store_true", help="the options may be exercised early")
    calibrate.add_argument("--pricer", type=Path, metavar="FILE", help="fit through this trained pricer")
    calibrate.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new market, or one to add to"
    )

    validate = commands.add_parser("validate", help="check a pricer against the classical engines")
    validate.add_argument("pricer", type=Path)
    validate.add_argument("book", type=Path, nargs="?", help="by default, fresh points of the whole domain")
    add_book_options(validate)
    validate.add_argument("--market", type=Path, metavar="FOLDER", help="of the book, as for price")
    validate.add_argument("--repair-corr", action="store_true", help="as for price")
    validate.add_argument(
        "--tolerance", type=float, default=10.0, metavar="BP", help="the largest error (10)"
    )
    validate.add_argument("--points", type=int, help="how many fresh points")
    validate.add_argument("--seed", type=int, help="repeats an earlier check")

    info = commands.add_parser("info", help="show a pricer's domain, errors and origin")
    info.add_argument("pricer", type=Path)

    export = commands.add_parser("export", help="write a pricer as ONNX")
    export.add_argument("pricer", type=Path)
    export.add_argument("-o", "--output", type=Path, metavar="ONNX", help="by default, beside the pricer")
    for command in (price, solve, calibrate, validate, info, export):
        add_own_parts(command)
    return parser


def _guarded(command: Callable[[], int]) -> int:
    """The exit status, with a user's mistake told in one line."""
    with console.guarded():
        try:
            return _delivered(command)
        except PricingError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 2
        except Interrupted as stop:
            print(stop, file=sys.stderr)
            return 128 + stop.signal
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            return 141
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            return 130


def _delivered(command: Callable[[], int]) -> int:
    """A command whose output was lost has not succeeded."""
    try:
        status = command()
    except SystemExit:  # which is how --help ends
        console.check_stdout()
        raise
    console.check_stdout()
    return status


def train(arguments: list[str] | None = None) -> int:
    def command() -> int:
        from pricing_nn.cli.train import launch

        return launch(sys.argv[1:] if arguments is None else arguments)

    return _guarded(command)


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["train"]:  # Hydra reads the rest
        return train(arguments[1:])

    def command() -> int:
        options = _parser().parse_args(arguments)
        return import_module(f"pricing_nn.cli.{options.command}").run(options)

    return _guarded(command)
