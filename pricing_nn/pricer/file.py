"""The pricer file: a NumPy archive of arrays and one JSON header. Opening it runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import BadPricerFile
from pricing_nn.files import replacing

FORMAT = 1


def write(path: str | Path, header: dict[str, Any], arrays: dict[str, Tensor]) -> None:
    text = np.frombuffer(json.dumps({"format": FORMAT} | header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=text, **{k: v.cpu().numpy() for k, v in arrays.items()})


def read(path: str | Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            arrays = {name: torch.from_numpy(archive[name]) for name in archive.files if name != "header"}
        newer = header["format"] > FORMAT
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BadPricerFile(f"Cannot read {path}: {error.strerror}. Give a run's model.pricer.") from None
    except Exception:  # the zip, NumPy and JSON readers each have their own ways to fail
        raise damaged(path) from None
    if newer:
        raise BadPricerFile(
            f"{path} has format {header['format']}, from a later release. Upgrade pricing_nn."
        )
    return header, arrays


def damaged(path: str | Path) -> BadPricerFile:
    return BadPricerFile(f"{path} is damaged, or is not a pricer file. Copy it again, or train again.")
