"""Whether torch can compute on a device."""

import re
import warnings

import torch

from pricing_nn.errors import InvalidInput

HOST = torch.device("cpu")


def checked_device(name: str | torch.device) -> torch.device:
    """From "cpu", "cuda", or a card by its number, as in "cuda:1". It refuses one that cannot be used."""
    if str(name) == "cpu":
        return HOST
    card = re.fullmatch(r"cuda(?::([0-9]{1,2}))?", str(name))
    if not card:
        raise InvalidInput(f"device is {name!r:.40}. Write cpu, cuda, or a card's number as in cuda:1.")
    index = int(card[1] or 0)
    if obstacle := obstacle_to_card(index):
        raise InvalidInput(f"{obstacle}, or use the device cpu.")
    return torch.device("cuda", index)


def count_cards() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def obstacle_to_card(index: int) -> str | None:
    """The cause and its fix, if this card cannot be used."""
    found = count_cards()
    if found == 0:
        return f"torch {torch.__version__} finds no CUDA device. Check its build and the driver"
    if index >= found:
        return f"there is no device cuda:{index}. Name one up to cuda:{found - 1}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's own many lines on a card that it cannot use
        major, minor = torch.cuda.get_device_capability(index)
    if not _has_kernels(major, minor, torch.cuda.get_arch_list()):
        return (
            f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(index)}, of "
            f"compute capability {major}.{minor}. Install a build that has"
        )
    return None


def _has_kernels(major: int, minor: int, architectures: list[str]) -> bool:
    """Machine code (sm_86) serves the later cards of its major version, and PTX (compute_86) all later ones.

    Code marked "a" (sm_90a) serves its own version alone.
    """
    builds = re.findall(r"(sm|compute)_(\d+)(\d)(a?)", " ".join(architectures))
    for kind, built_major, built_minor, specific in builds:
        built = (int(built_major), int(built_minor))
        if built == (major, minor):
            return True
        if built < (major, minor) and not specific and (kind == "compute" or built[0] == major):
            return True
    return not builds  # ROCm names its cards otherwise
