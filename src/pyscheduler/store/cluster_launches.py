"""The launch files in `runs.db-cluster/`: one for each run whose Kubernetes Job may exist.

A runner writes the file before it commits the claim. The executor removes it once the result is
stored and the Job is deleted. The file is named after the run's token, and is private to its user,
because it holds the command and names the kubeconfig.
"""

import os
import stat
from contextlib import suppress

from pyscheduler.store.files import StrPath, create_file, get_sidecar_path, write_all

# The `processes` of a run on a cluster. No local process has to outlive it.
CLUSTER_PROCESSES = "kubernetes"

_SIDECAR_SUFFIX = "cluster"
_TEMPORARY_SUFFIX = ".new"


def write_launch(store_path: StrPath, token: str, data: bytes, *, sync: bool = False) -> None:
    """Replace the launch file of `token` atomically. With `sync`, it survives a power failure."""
    path = _get_launch_path(store_path, token)
    with suppress(FileNotFoundError):
        os.unlink(temporary_path := path + _TEMPORARY_SUFFIX)
    os.close(create_file(store_path, temporary_path))  # creates the shared directory
    os.unlink(temporary_path)
    descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        write_all(descriptor, data)
        if sync:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
    os.replace(temporary_path, path)


def read_launch(store_path: StrPath, token: str) -> bytes:
    """Raise `OSError` unless this user wrote the file: a kubeconfig can run any command."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(_get_launch_path(store_path, token), flags), "rb") as file:
        if not _is_private_file(os.fstat(file.fileno())):
            raise PermissionError(f"the launch file {token} is not private to this user")
        return file.read()


def list_launch_tokens(store_path: StrPath) -> list[str]:
    """Return the tokens of this user's launch files."""
    tokens = []
    with suppress(OSError), os.scandir(get_sidecar_path(store_path, _SIDECAR_SUFFIX)) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.isalnum() and _is_private_file(entry.stat(follow_symlinks=False)):
                    tokens.append(entry.name)
    return tokens


def remove_launch(store_path: StrPath, token: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_get_launch_path(store_path, token))


def is_launch_missing(store_path: StrPath, token: str) -> bool:
    """Return True only if the launch file of `token` provably does not exist."""
    try:
        os.lstat(_get_launch_path(store_path, token))
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _is_private_file(status: os.stat_result) -> bool:
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return is_private and stat.S_ISREG(status.st_mode)


def _get_launch_path(store_path: StrPath, token: str) -> str:
    return os.path.join(get_sidecar_path(store_path, _SIDECAR_SUFFIX), token)
