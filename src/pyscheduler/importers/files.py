"""Read the files and directories to import, with size and encoding checks."""

from pathlib import Path
from typing import BinaryIO

from pyscheduler.errors import PyschedError

MAX_FILE_BYTES = 2_000_000


def read_text(file: BinaryIO, name: str) -> str:
    """Read `file` as UTF-8, preserving invalid bytes so that wrapping never alters a command."""
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise PyschedError(f"{name}: the file exceeds the limit of 2 MB")
    if b"\0" in data:
        raise PyschedError(f"{name}: the file is not UTF-8 text; save it as UTF-8")
    return data.decode("utf-8-sig", "surrogateescape")


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_text(file, str(path))
    except OSError as error:
        raise PyschedError(f"{path}: cannot be read: {error.strerror}") from None


def list_directory(path: Path) -> list[Path]:
    try:
        return sorted(path.iterdir())
    except OSError as error:
        raise PyschedError(f"{path}: cannot be read: {error.strerror}") from None
