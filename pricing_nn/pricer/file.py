"""The pricer file: a NumPy archive of arrays and one JSON header. Opening it runs no code."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.errors import BadPricerFile, InvalidInput, choose
from pricing_nn.files import replacing
from pricing_nn.problem import Trades, sample, stream
from pricing_nn.problem.domain import trial_payments
from pricing_nn.problem.spec import from_spec, to_spec
from pricing_nn.surrogates import FORMS, Surrogate

FORMAT = 1


def _checks(surrogate: Surrogate, probes: Trades) -> Tensor:
    """Prices and payments in bp that loading recomputes, to catch an edited payoff class."""
    return torch.cat([surrogate(probes)[None], trial_payments(probes)]) / probes.basis_point()


def write(path: str | Path, surrogate: Surrogate, evidence: dict[str, Any], origin: dict[str, Any]) -> None:
    problem = surrogate.problem
    probes = sample(problem, 8, stream(0, "probes"))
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


def _unpack(path: str | Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            arrays = {name: torch.from_numpy(archive[name]) for name in archive.files if name != "header"}
        newer = header["format"] > FORMAT
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BadPricerFile(f"Cannot read {path}: {error.strerror}. Give a run's model.pricer.") from None
    except Exception:  # the zip, NumPy and JSON readers each have their own ways to fail
        raise _damaged(path) from None
    if newer:
        raise BadPricerFile(
            f"{path} has format {header['format']}, from a later release. Upgrade pricing_nn."
        )
    return header, arrays


@torch.inference_mode(False)  # or the weights could never give Greeks
def read(
    path: str | Path, payoffs: Iterable[type[Payoff]]
) -> tuple[Surrogate, dict[str, Any], dict[str, Any]]:
    """The surrogate, the evidence and the origin."""
    header, arrays = _unpack(path)

    def section(name: str) -> dict[str, Tensor]:
        return {key.split("/")[1]: value for key, value in arrays.items() if key.startswith(f"{name}/")}

    try:
        problem = from_spec(header["problem"], payoffs)
        # The initial weights must not use up the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            surrogate = choose("form", header["form"], FORMS)(problem, header["network"])
        surrogate.double().eval().requires_grad_(False).load_state_dict(section("weights"))
        same = torch.allclose(
            _checks(surrogate, problem.bind(section("probes"))), arrays["checks"], 1e-9, 1e-4
        )
        contents = surrogate, header["evidence"], header["origin"]
    except InvalidInput as error:
        raise BadPricerFile(f"Cannot load {path}: {error}") from None
    except (KeyError, TypeError, RuntimeError):
        raise _damaged(path) from None
    if not same:
        raise BadPricerFile(
            f"{path} no longer gives the prices that it was saved with: the file or the class "
            f"{type(problem.contract.payoff).__name__} has changed. Restore it, or train again."
        )
    return contents
