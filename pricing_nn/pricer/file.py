"""The pricer file: a NumPy archive of arrays and one JSON header. Opening it runs no code."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.errors import BadPricerFile, InvalidInput, Unsupported, choose
from pricing_nn.files import replacing
from pricing_nn.markets import Market
from pricing_nn.networks import TooManyWeights
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.problem.domain import trial_payments
from pricing_nn.problem.spec import from_spec, to_spec
from pricing_nn.surrogates import FORMS, Surrogate

FORMAT = 1
N_PROBES = 8
MOST_UNPACKED = 20  # times the file's size. `write` packs nothing, but someone may have zipped a file anew


def _checks(surrogate: Surrogate, probes: Trades) -> Tensor:
    """Prices and payments in bp that loading recomputes, to catch an edited payoff class."""
    prices = torch.cat([surrogate(part) for part in probes.chunks(2**19 // surrogate.row_size)])
    return torch.cat([prices[None], trial_payments(probes)]) / probes.basis_point()


def write(path: str | Path, surrogate: Surrogate, evidence: dict[str, Any], origin: dict[str, Any]) -> None:
    problem = surrogate.problem
    probes = sample(problem, N_PROBES, stream(0, "probes"))
    header = {
        "format": FORMAT,
        "problem": to_spec(problem),
        "form": surrogate.form,
        "network": surrogate.settings,
        "evidence": evidence,
        "origin": origin,
    }
    arrays = {f"weights/{name}": value.numpy() for name, value in surrogate.cpu().state_dict().items()}
    arrays |= {f"probes/{name}": probes.values()[name].numpy() for name in problem.ranges}
    arrays["checks"] = _checks(surrogate, probes).numpy()
    arrays["header"] = np.frombuffer(json.dumps(header, default=lambda x: x.tolist()).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _damaged(path: str | Path) -> BadPricerFile:
    return BadPricerFile(f"{path} is damaged, or is not a pricer file. Copy it again, or train again.")


def _entries(path: str | Path) -> dict[str, np.ndarray]:
    """The archive's arrays, in memory that the file's own size bounds."""
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        growth = sum(entry.file_size for entry in entries) / Path(path).stat().st_size
        if growth > MOST_UNPACKED:
            raise BadPricerFile(
                f"{path} would unpack to {growth:,.0f} times its size, which no pricer file does. "
                "Give a run's model.pricer."
            )
        arrays = {}
        for entry in entries:
            # Only these two methods stop at the size that is asked for, whatever the entry really holds.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _damaged(path)
            with archive.open(entry) as file:
                content = io.BytesIO(file.read(entry.file_size))
            arrays[entry.filename.removesuffix(".npy")] = np.lib.format.read_array(
                content, allow_pickle=False
            )
    return arrays


def _unpack(path: str | Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        entries = _entries(path)
        header = json.loads(entries.pop("header").tobytes())
        arrays = {name: torch.from_numpy(array) for name, array in entries.items()}
        newer = header["format"] > FORMAT
    except BadPricerFile:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BadPricerFile(f"Cannot read {path}: {error.strerror}. Give a run's model.pricer.") from None
    except Exception:  # the zip, NumPy and JSON readers each have their own ways to fail
        raise _damaged(path) from None
    if newer:
        raise BadPricerFile(
            f"{path} has format {header['format']}, from a later release. Upgrade pricing_nn."
        )
    return header, arrays


def _rebuild(problem: Problem, header: dict[str, Any], weights: dict[str, Tensor]) -> Surrogate:
    """The header is believed only as far as the stored weights bear it out."""
    form = choose("form", header["form"], FORMS)
    if problem.n_assets > form.max_assets:
        raise InvalidInput(f"its form {form.form} takes at most {form.max_assets} assets. Train again.")
    # The initial weights must not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        surrogate = form(problem, header["network"], sum(weight.numel() for weight in weights.values()))
    surrogate.double().eval().requires_grad_(False).load_state_dict(weights)
    return surrogate


@torch.inference_mode(False)  # or the weights could never give Greeks
def read(
    path: str | Path, payoffs: Iterable[type[Payoff]], markets: Iterable[type[Market]]
) -> tuple[Surrogate, dict[str, Any], dict[str, Any]]:
    """The surrogate, the evidence and the origin."""
    header, arrays = _unpack(path)

    def section(name: str) -> dict[str, Tensor]:
        return {key.split("/")[1]: value for key, value in arrays.items() if key.startswith(f"{name}/")}

    try:
        problem = from_spec(header["problem"], payoffs, markets)
        surrogate = _rebuild(problem, header, section("weights"))
        probes = problem.bind(section("probes"))
        if probes.spot.shape != (N_PROBES, problem.n_assets):
            raise _damaged(path)
        same = torch.allclose(_checks(surrogate, probes), arrays["checks"], 1e-9, 1e-4)
        contents = surrogate, header["evidence"], header["origin"]
    except TooManyWeights:
        raise _damaged(path) from None
    except (InvalidInput, Unsupported) as error:
        raise BadPricerFile(f"Cannot load {path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError):
        raise _damaged(path) from None
    if not same:
        raise BadPricerFile(
            f"{path} no longer gives the prices that it was saved with: the file or the class "
            f"{type(problem.contract.payoff).__name__} has changed. Restore it, or train again."
        )
    return contents
