"""Checks on where a command is asked to write."""

from collections.abc import Iterable
from pathlib import Path

from pricing_nn.errors import InvalidInput
from pricing_nn.files import cannot_write, make_folder


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Before any work: the file can be written, and is none of the inputs under any name."""
    try:
        taken = output.exists()
    except OSError as error:
        raise InvalidInput(f"Cannot write {output}: {error.strerror}. Choose another name.") from None
    if taken and not output.is_file():
        raise InvalidInput(f"{output} is not an ordinary file. Name one.")
    if taken and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InvalidInput(f"{output} is also an input, which would be lost. Choose another name.")
    make_folder(output.parent)
    if taken:
        try:
            output.open("r+b").close()  # on Windows this fails while Excel has the file open
        except OSError as error:
            raise cannot_write(output, error) from None
