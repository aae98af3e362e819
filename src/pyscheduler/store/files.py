"""Create the store's files and directories, accessible only to users who share the store.

The umask is ignored: cron's differs from a shell's, and both write to the same store. A path that
several processes use is prepared under a temporary name, so none sees it with interim permissions.
"""

import os
import stat
from contextlib import suppress

type StrPath = str | os.PathLike[str]

_MAX_CREATE_ATTEMPTS = 10


def get_sidecar_path(store_path: StrPath, suffix: str) -> str:
    """Return `runs.db-SUFFIX` with symlinks resolved, where SQLite also puts `runs.db-wal`."""
    return f"{os.path.realpath(store_path)}-{suffix}"


def create_store_file(path: str) -> None:
    """Create an empty store at `path`, which has no symlinks, unless another process has."""
    os.close(create_file(path, temporary_path := _get_temporary_path(path)))
    try:
        os.link(temporary_path, path)
    except OSError:
        # Unless `path` exists, the file system has no hard links, for example FAT.
        with suppress(FileExistsError):
            os.close(create_file(path, path))
    finally:
        os.unlink(temporary_path)


def create_file(store_path: StrPath, path: str) -> int:
    """Create `path`, which must not exist, and its parents. Return a descriptor for writing."""
    remaining_attempts = _MAX_CREATE_ATTEMPTS
    while True:
        try:
            _create_directories(store_path, os.path.dirname(path))
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileNotFoundError:  # Another process replaced or pruned the empty directory.
            if not (remaining_attempts := remaining_attempts - 1):
                raise
        else:
            _apply_permissions(descriptor, *_get_permissions(store_path, path))
            return descriptor


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _get_temporary_path(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".pysched-{os.urandom(8).hex()}")


def _create_directories(store_path: StrPath, path: str) -> None:
    if os.path.lexists(path):
        return
    _create_directories(store_path, os.path.dirname(path))
    owner, group, group_mode = _get_permissions(store_path, path)
    _create_directory(temporary_path := _get_temporary_path(path), owner, group, group_mode)
    ignore_path = os.path.join(temporary_path, ".gitignore")
    try:
        if path in (
            os.path.dirname(os.path.realpath(store_path)),
            get_sidecar_path(store_path, "logs"),
        ):
            with open(create_file(store_path, ignore_path), "wb") as file:
                file.write(b"*\n")
        os.rename(temporary_path, path)
    except OSError:
        with suppress(FileNotFoundError):
            os.unlink(ignore_path)
        os.rmdir(temporary_path)
        if not os.path.lexists(path):
            raise


def _create_directory(path: str, owner: int, group: int, group_mode: int) -> None:
    if group_mode and os.geteuid() != 0 and group not in (os.getegid(), *os.getgroups()):
        # A non-member's chmod clears the inherited setgid bit, so mkdir has to set the mode.
        previous_umask = os.umask(0o027)
        try:
            os.umask(previous_umask & ~0o770)
            os.mkdir(path, 0o710 | group_mode)
        finally:
            os.umask(previous_umask)
    else:
        os.mkdir(path, 0o700)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _apply_permissions(descriptor, owner, group, group_mode)
    finally:
        os.close(descriptor)


def _apply_permissions(descriptor: int, owner: int, group: int, group_mode: int) -> None:
    try:
        # Files created by root must stay accessible to the store's owner.
        os.fchown(descriptor, owner if os.geteuid() == 0 else -1, group)
    except OSError:
        group_mode = 0
    mode, current_mode = 0o600 | group_mode, os.fstat(descriptor).st_mode
    if stat.S_ISDIR(current_mode):
        mode |= stat.S_IXUSR | (stat.S_IXGRP | stat.S_ISGID if group_mode else 0)
    if mode != stat.S_IMODE(current_mode):
        with suppress(OSError):  # The file system has no permissions, for example FAT.
            os.fchmod(descriptor, mode)


def _get_permissions(store_path: StrPath, path: str) -> tuple[int, int, int]:
    """Return `(uid, gid, group_mode)` for `path`. An id of -1 is left unchanged."""
    real_store_path = os.path.realpath(store_path)
    if path != real_store_path and os.path.isfile(real_store_path):
        reference_stat = os.stat(real_store_path)
        return reference_stat.st_uid, reference_stat.st_gid, reference_stat.st_mode & 0o060
    # Before the store exists, a setgid directory indicates that it is shared with the group.
    reference_stat = os.stat(os.path.dirname(path))
    if reference_stat.st_mode & stat.S_ISGID:
        return -1, reference_stat.st_gid, reference_stat.st_mode & 0o060
    return -1, -1, 0
