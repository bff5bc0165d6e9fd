"""The pricer file: a NumPy archive of arrays and one JSON header. Opening it runs no code."""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.errors import BadPricerFile, InvalidInput, Unsupported, choose
from pricing_nn.files import replacing
from pricing_nn.markets import GBM, MARKETS, Market
from pricing_nn.markets.trial import trial_dynamics, try_market
from pricing_nn.networks import NetworkFactory, TooManyWeights
from pricing_nn.pricer.history import History
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.problem.domain import trial_payments
from pricing_nn.problem.spec import from_spec, to_spec
from pricing_nn.surrogates import FORMS, Surrogate
from pricing_nn.user_code import name_of

FORMAT = 2  # the latest. A file that uses nothing new is written in format 1, which every release opens
FORMS_OF_FORMAT_1 = ("kink", "jump", "rainbow", "plain", "regression", "american", "stopping")
N_PROBES = 8
MOST_UNPACKED = 20  # times the file's size. `write` packs nothing, but someone may have zipped a file anew


def _checks(surrogate: Surrogate, probes: Trades) -> Tensor:
    """Prices and payments in bp that loading recomputes, to catch an edited payoff class."""
    prices = torch.cat([surrogate(part) for part in probes.chunks(2**19 // surrogate.row_size)])
    return torch.cat([prices[None], trial_payments(probes)]) / probes.basis_point()


def _dynamics(probes: Trades) -> Tensor | None:
    """Likewise what catches an edited market class. None for a built-in market."""
    if type(probes.market) in MARKETS.values():
        return None
    try_market(probes.market, probes.spot, probes.maturity)
    return trial_dynamics(probes.market, probes.spot, probes.maturity)


def _format(surrogate: Surrogate, spec: dict[str, Any]) -> int:
    problem = surrogate.problem
    options = {entry.name for entry in fields(problem.contract.payoff) if "optional" in entry.metadata}
    has_options = not options.isdisjoint(spec["payoff"])
    is_new = type(problem.market) is not GBM or surrogate.form not in FORMS_OF_FORMAT_1 or has_options
    return FORMAT if is_new or "own" in surrogate.settings else 1


def write(
    path: str | Path, surrogate: Surrogate, evidence: dict[str, Any], origin: dict[str, Any], history: History
) -> None:
    problem = surrogate.problem
    probes = sample(problem, N_PROBES, stream(0, "probes"))
    spec = to_spec(problem)
    header = {
        "format": _format(surrogate, spec),
        "problem": spec,
        "form": surrogate.form,
        "network": surrogate.settings,
        "evidence": evidence,
        "origin": origin,
        "history": history,
    }
    arrays = {f"weights/{name}": value.numpy() for name, value in surrogate.cpu().state_dict().items()}
    arrays |= {f"probes/{name}": probes.values()[name].numpy() for name in problem.ranges}
    arrays["checks"] = _checks(surrogate, probes).numpy()
    if (dynamics := _dynamics(probes)) is not None:
        arrays["dynamics"] = dynamics.numpy()
    arrays["header"] = np.frombuffer(json.dumps(header, default=lambda x: x.tolist()).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _damaged(path: str | Path) -> BadPricerFile:
    return BadPricerFile(f"{path} is damaged, or is not a pricer file. Copy it again, or train again.")


def _changed(path: str | Path, name: str) -> BadPricerFile:
    return BadPricerFile(
        f"{path} no longer gives the prices that it was saved with: the file or the class "
        f"{name} has changed. Restore it, or train again."
    )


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


def _form(problem: Problem, name: str) -> type[Surrogate]:
    form = choose("form", name, FORMS)
    if problem.n_assets > form.max_assets:
        raise InvalidInput(f"its form {form.form} takes at most {form.max_assets} assets. Train again.")
    return form


def _rebuild(
    form: type[Surrogate], problem: Problem, settings: dict[str, Any], weights: dict[str, Tensor]
) -> Surrogate:
    """The header is believed only as far as the stored weights bear it out."""
    # The initial weights must not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        surrogate = form(problem, settings, sum(weight.numel() for weight in weights.values()))
    if "own" in settings and _shapes(surrogate.state_dict()) != _shapes(weights):
        raise InvalidInput(
            f"the network {name_of(settings['own'])} has other parameters or buffers than were saved, so it has "
            "changed. Restore it, or train again."
        )
    surrogate.double().eval().requires_grad_(False).load_state_dict(weights)
    return surrogate


def _shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in state.items()}


def _with_network(settings: dict[str, Any], network: NetworkFactory | None) -> dict[str, Any]:
    """The header only names a user's network. Its code comes from the caller, and is never looked up."""
    if "own" not in settings:
        return settings
    if network is None:
        raise InvalidInput(
            f"its network {settings['own']:.60} is not built in. Give the function that built it, as in "
            "Pricer.load(path, network=f) or --network MODULE.NAME."
        )
    return settings | {"own": network}


def _check_fields(path: str | Path, terms: dict[str, Any], markets: Iterable[type[Market]]) -> None:
    """Refuses a user's market whose fields are not the stored ones."""
    for market in markets:
        is_stored = market.name() == terms.get("dynamics") and not terms["built_in"]
        if is_stored and {field.name for field in fields(market)} != terms.keys() - {"dynamics", "built_in"}:
            raise _changed(path, market.__name__)


def _is_same(found: Tensor, stored: Tensor) -> bool:
    return found.shape == stored.shape and torch.allclose(found, stored, 1e-9, 1e-12, equal_nan=True)


@torch.inference_mode(False)  # or the weights could never give Greeks
def read(
    path: str | Path,
    payoffs: Iterable[type[Payoff]],
    markets: Iterable[type[Market]],
    network: NetworkFactory | None,
) -> tuple[Surrogate, dict[str, Any], dict[str, Any], History]:
    """The surrogate, the evidence, the origin and the training history."""
    header, arrays = _unpack(path)

    def section(name: str) -> dict[str, Tensor]:
        return {key.split("/")[1]: value for key, value in arrays.items() if key.startswith(f"{name}/")}

    try:
        markets = list(markets)
        _check_fields(path, header["problem"]["market"], markets)
        problem = from_spec(header["problem"], payoffs, markets)
        form = _form(problem, header["form"])
        stored_probes = section("probes")
        if stored_probes["spot"].shape != (N_PROBES, problem.n_assets):
            raise _damaged(path)
        probes = problem.bind(stored_probes)
        dynamics = _dynamics(probes)
        if dynamics is not None and not _is_same(dynamics, arrays["dynamics"]):
            raise _changed(path, type(problem.market).__name__)
        surrogate = _rebuild(form, problem, _with_network(header["network"], network), section("weights"))
        same = torch.allclose(_checks(surrogate, probes), arrays["checks"], 1e-9, 1e-4)
        history = [{name: float(value) for name, value in row.items()} for row in header.get("history", [])]
        contents = surrogate, header["evidence"], header["origin"], history
    except BadPricerFile:
        raise
    except TooManyWeights:
        raise _damaged(path) from None
    except (InvalidInput, Unsupported) as error:
        raise BadPricerFile(f"Cannot load {path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError):
        raise _damaged(path) from None
    if not same and "own" in surrogate.settings:
        raise _changed(path, f"{type(problem.contract.payoff).__name__} or the network {name_of(network)}")
    if not same:
        raise _changed(path, type(problem.contract.payoff).__name__)
    return contents
