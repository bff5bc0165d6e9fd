"""`pricing-nn train`: starts Hydra, and turns its errors into one line."""

import os
import re
import secrets
import sys
from datetime import datetime
from pathlib import Path

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pricing_nn.cli.trial import RECORD, read_record, run_trial
from pricing_nn.errors import InvalidInput


def launch(arguments: list[str]) -> int:
    as_typed = sys.argv

    @hydra.main("pkg://pricing_nn.conf", "config", version_base="1.3")
    def task(cfg: DictConfig) -> float:
        sys.argv = as_typed  # which is how Lightning starts the other DDP processes
        return run_trial(cfg)

    # The suffix keeps two launches in one second apart.
    stamp = f"{datetime.now():%Y-%m-%d/%H-%M-%S}-{secrets.token_hex(3)}"
    os.environ.update(HYDRA_FULL_ERROR="1", PRICING_NN_LAUNCH=stamp)
    sys.argv = [as_typed[0], *_with_resume(arguments)]
    try:
        task()
    except (HydraException, OmegaConfBaseException) as error:
        raise InvalidInput(_one_line(error)) from None
    except OSError as error:
        raise InvalidInput(
            f"Cannot write {error.filename}: {error.strerror}. Choose another folder."
        ) from None
    finally:
        sys.argv = as_typed
    return 0


def _key(override: str) -> str:
    return override.split("=")[0].lstrip("+~")


def _with_resume(arguments: list[str]) -> list[str]:
    """Turns resume=FOLDER into that run's own overrides, followed by any new ones."""
    given = {_key(argument): argument for argument in arguments}
    name = given.get("resume", "=null").partition("=")[2].strip("'\"")
    if name == "null":
        return arguments
    if {"-m", "--multirun"} & set(arguments):
        raise InvalidInput(
            "resume continues one run. To continue a sweep, repeat it with the same hydra.sweep.dir."
        )
    folder = Path(name).expanduser()
    try:
        earlier = [override for override in read_record(folder)["overrides"] if _key(override) not in given]
    except (OSError, ValueError, KeyError):
        raise InvalidInput(
            f"resume={name} is not a run: it has no readable {RECORD}. Give a run's folder."
        ) from None
    new = [argument for argument in arguments if _key(argument) not in ("resume", "hydra.run.dir")]
    return [*earlier, *new, "hydra.run.dir='{}'".format(str(folder).replace("'", r"\'"))]


def _one_line(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"Unknown {group} {name!r}. Choose from: {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '([^']*)'", text):
        return f"Unknown setting {unknown[1]!r} for this model and asset. Add --cfg job to list the settings."
    return f"{text.strip().splitlines()[0]}. Overrides are written key=value; put lists in quotes."
