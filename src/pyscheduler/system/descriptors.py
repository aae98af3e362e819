"""Handling of inherited and closed file descriptors."""

import os
from collections.abc import Collection
from contextlib import suppress


def reserve_closed_streams() -> set[int]:
    """Open /dev/null on any of fds 0, 1 and 2 that are closed, and return those fds.

    Otherwise the next opened file would get a standard stream's number. The replacements are
    close-on-exec, so the command still finds them closed.
    """
    closed_fds = set()
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        closed_fds.add(fd)
    os.close(fd)
    return closed_fds


def close_inherited_descriptors(keep_fds: Collection[int]) -> None:
    """Close stdin and all fds above 2 except `keep_fds`.

    Otherwise this process's copies would keep a pipe or a lock open after the command closes it.
    """
    redirect_to_devnull(0)
    with suppress(OSError):
        for fd in map(int, os.listdir("/dev/fd")):
            if fd > 2 and fd not in keep_fds:
                os.closerange(fd, fd + 1)


def redirect_to_devnull(stream_fd: int) -> None:
    """Close the standard stream `stream_fd`, keeping its number reserved with /dev/null."""
    devnull_fd = os.open(os.devnull, os.O_RDWR)
    os.dup2(devnull_fd, stream_fd)
    os.close(devnull_fd)
