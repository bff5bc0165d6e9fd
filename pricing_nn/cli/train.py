"""`pricing-nn train`: starts Hydra, and turns its errors into one line."""

import json
import math
import os
import re
import secrets
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.errors import HydraException, MissingConfigException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pricing_nn.errors import Interrupted, InvalidInput, PricingError, missing_extra

_SWEEP_FLAGS = {"-m", "--multirun"}
_PATHS = ("book", "market_data", "start_from", "model.start_from")
# What Hydra reads as text anyway: a date, or a simple name or path that is no word of its own.
_PLAIN = re.compile(
    r"\d+-\d+-\d+|(?!(true|false|inf|nan|null)$)([a-z_/]|\.\.?/)[\w./-]*", re.ASCII | re.IGNORECASE
)
_EXTRAS = {"joblib": "joblib", "submitit": "slurm", "optuna": "optuna"}  # by a word in the plugin's name


def _spread(low: float, high: float, count: Any) -> Any:
    """For configs: `count` evenly spaced numbers. A bad count is left for the problem to refuse."""
    if not isinstance(count, int) or not 1 < count <= 10_000:
        return (low + high) / 2
    return [round(low + (high - low) * k / (count - 1), 12) for k in range(count)]


OmegaConf.register_new_resolver("spread", _spread, replace=True)


class Sweep(Callback):
    """Notes a sweep's folder. Hydra has a hook for its end too, but skips that when a trial fails."""

    folder: ClassVar[Path | None] = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        Sweep.folder = Path(config.hydra.sweep.dir)


def launch(arguments: list[str]) -> int:
    as_typed, faults = sys.argv, []

    @hydra.main("pkg://pricing_nn.conf", "config", version_base="1.3")
    def task(cfg: DictConfig) -> float:
        from pricing_nn.cli.trial import Trial

        sys.argv = as_typed  # which is how Lightning starts the other DDP processes
        try:
            return Trial(cfg)()
        except PricingError as error:  # raised through Hydra, it would gain a line of Hydra's
            faults.append(error)
            return math.inf

    # The suffix keeps two launches in one second apart.
    stamp = f"{datetime.now():%Y-%m-%d/%H-%M-%S}-{secrets.token_hex(3)}"
    os.environ.update(HYDRA_FULL_ERROR="1", PRICING_NN_LAUNCH=stamp)
    in_sweep = bool(_SWEEP_FLAGS & set(arguments))
    arguments = sorted(arguments, key=lambda argument: argument not in _SWEEP_FLAGS)  # Hydra wants them first
    arguments = _with_book(_with_resume([_as_text(argument, in_sweep) for argument in arguments]))
    if any(re.match(r"(asset|market|network|optimizer)=.*[.:]", argument) for argument in arguments):
        from pricing_nn.cli.own_configs import register  # which imports torch, as --help need not

        register(arguments)
    sys.argv, Sweep.folder = [as_typed[0], *arguments], None
    try:
        task()
    except (HydraException, OmegaConfBaseException) as error:
        raise InvalidInput(_one_line(error)) from None
    except OSError as error:
        raise InvalidInput(
            f"Cannot write {error.filename}: {error.strerror}. Choose another folder."
        ) from None
    except KeyboardInterrupt as stop:
        if Sweep.folder is None:
            raise
        advice = f"Stopped. To continue, repeat the command with hydra.sweep.dir={Sweep.folder}"
        raise Interrupted(advice, getattr(stop, "signal", 2)) from None
    except Exception:
        if Sweep.folder:
            _compare(Sweep.folder)
        raise
    finally:
        sys.argv = as_typed
    if Sweep.folder:
        return _compare(Sweep.folder)
    if faults:
        raise faults[0]
    return 0


def _compare(folder: Path) -> int:
    from pricing_nn.cli.compare import compare

    return 1 if len(compare(folder).failed) else 0


def _key(override: str) -> str:
    return override.split("=")[0].lstrip("+~")


def _quoted(text: str) -> str:
    """For Hydra's grammar, in which backslashes count only before a quote."""
    text = re.sub(r"(\\*)('|\Z)", lambda found: 2 * found[1] + "\\'" * bool(found[2]), text)
    return f"'{text}'"


def _as_text(override: str, in_sweep: bool) -> str:
    """Quotes a path, an id or a date, of which Hydra would misread the punctuation, or make 1.10 the number 1.1."""
    key, equals, value = override.partition("=")
    if not equals or key not in (*_PATHS, "trade", "date") or value == "null" or value[:1] in ("'", '"'):
        return override
    if in_sweep and re.fullmatch(r"(range|choice)\(.*\)", value):
        return override
    is_one = key != "trade" and (not in_sweep or Path(value).exists())
    entries = [value] if is_one else value.split(",")
    return f"{key}={','.join(entry if _PLAIN.fullmatch(entry) else _quoted(entry) for entry in entries)}"


def _with_book(arguments: list[str]) -> list[str]:
    """A book's row takes the place of the asset and the market, and its model is by default the one that it has."""
    given = {_key(argument): argument for argument in arguments}
    if given.get("book", "book=null") == "book=null":
        return arguments
    for key, argument in given.items():
        if key.split(".")[0] in ("asset", "market", "domain", "experiment"):
            advice = "Write market_data= for a market's folder." if key == "market" else "Leave it out."
            raise InvalidInput(
                f"{argument} is beside book=, whose row gives the terms and the market. {advice}"
            )
    if "model" in given:
        return arguments
    place = arguments.index(given["book"])
    return [*arguments[:place], "model=mlp", *arguments[place:]]


def _with_resume(arguments: list[str]) -> list[str]:
    """Turns resume=FOLDER into that run's own overrides, followed by any new ones."""
    given = {_key(argument): argument for argument in arguments}
    name = given.get("resume", "=null").partition("=")[2].strip("'\"")
    if name == "null":
        return arguments
    if _SWEEP_FLAGS & set(arguments):
        raise InvalidInput(
            "resume continues one run. To continue a sweep, repeat it with the same hydra.sweep.dir."
        )
    from pricing_nn.evaluation.comparison import RECORD, as_single_run

    folder = Path(name).expanduser()
    try:
        earlier = [o for o in json.loads((folder / RECORD).read_bytes())["overrides"] if _key(o) not in given]
    except (OSError, ValueError, KeyError):
        raise InvalidInput(
            f"resume={name} is not a run: it has no readable {RECORD}. Give a run's folder."
        ) from None
    new = [argument for argument in arguments if _key(argument) not in ("resume", "hydra.run.dir")]
    return [*as_single_run([*earlier, *new]), f"hydra.run.dir={_quoted(str(folder))}"]


def _one_line(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException):
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        for word, extra in _EXTRAS.items():
            if group.startswith("hydra/") and word in name:
                return missing_extra(f"{group}={name}", extra)
        if error.options:
            return f"Unknown {group} {name!r}. Choose from: {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '([^']*)'", text):
        return f"Unknown setting {unknown[1]!r} for this model and asset. Add --cfg job to list the settings."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. Add -m to sweep over the values, or write a list in brackets."
    return f"{text.strip().splitlines()[0]}. Overrides are written key=value; put lists in quotes."
