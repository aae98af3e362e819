"""Queries about the local host: the user's crontab, accounts and file permissions."""

import os
import pwd
import stat
import subprocess
from pathlib import Path


def read_user_crontab(timeout_seconds: float = 2) -> str | None:
    """Return the output of `crontab -l`, or None if it is empty, fails or times out."""
    try:
        process = subprocess.run(
            ["crontab", "-l"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout_seconds,
            check=True,
        )
    except OSError, subprocess.SubprocessError:
        return None
    return process.stdout.decode(errors="surrogateescape") if process.stdout.strip() else None


def find_account(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except KeyError, ValueError, OverflowError:
        return None


def is_current_user(user: str) -> bool:
    return (user_account := find_account(user)) is not None and user_account.pw_uid == os.geteuid()


def get_traversed_paths(path: Path) -> set[Path]:
    """Return every path traversed when opening `path`.

    This includes symlink targets, which may be inside another user's home directory.
    """
    visited: set[Path] = set()
    pending_paths = [path]
    while pending_paths:
        current_path = pending_paths.pop()
        for part in (current_path, *current_path.parents):
            if (traversed_path := part.parent.resolve() / part.name) not in visited:
                visited.add(traversed_path)
                if traversed_path.is_symlink():
                    pending_paths.append(traversed_path.parent / traversed_path.readlink())
    return visited


def has_permission(user: pwd.struct_passwd, path: Path, access: int) -> bool:
    """Return whether the mode bits grant `user` the `access` (such as `os.R_OK`) to `path`.

    Every traversed directory must also be searchable by `user`.
    """
    if user.pw_uid == 0:
        return path.exists()
    group_ids = os.getgrouplist(user.pw_name, user.pw_gid)

    def has_access(checked_path: Path, required_bits: int) -> bool:
        file_stat = checked_path.stat()
        shift = 6 if file_stat.st_uid == user.pw_uid else 3 if file_stat.st_gid in group_ids else 0
        return stat.S_IMODE(file_stat.st_mode) >> shift & required_bits == required_bits

    try:
        directories = {traversed_path.parent for traversed_path in get_traversed_paths(path)}
        return has_access(path, access) and all(
            has_access(directory, os.X_OK) for directory in directories
        )
    except OSError:
        return False
