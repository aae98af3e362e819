"""The OpenSSH command line of an `ssh` source."""

import hashlib
import os
import stat
from pathlib import Path

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig

# A jump host's ssh does not inherit BatchMode, and could open a password dialog.
SSH_VARIABLES = {"SSH_ASKPASS_REQUIRE": "never"}
# ssh uses the first value of each option, so `ssh_options` goes between these two groups.
_REQUIRED_OPTIONS = ("BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes")
_DEFAULT_OPTIONS = (
    *("ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"),
    *("ControlMaster=auto", "ControlPersist=30"),
)


def build_ssh_command(config: SourceConfig) -> list[str]:
    """Return the command that starts `sh` on the host. It forwards neither the agent nor X11."""
    host, user_options = config.options["host"], config.options.get("ssh_options", ())
    # Not ssh's %C, which is the same for two aliases with different keys.
    digest = hashlib.sha256(ascii((host, user_options)).encode()).hexdigest()[:20]
    default_options = (*_DEFAULT_OPTIONS, f"ControlPath={_create_socket_directory() / digest}")
    return [
        *("ssh", *(f"-o{option}" for option in _REQUIRED_OPTIONS)),
        *user_options,
        *(f"-o{option}" for option in default_options),
        *("-T", "-a", "-x", "--", host),
        "sudo -n -H sh" if config.options.get("sudo") else "sh",
    ]


def _create_socket_directory() -> Path:
    # TMPDIR or the home directory can exceed the 104 bytes of a socket's path.
    directory = Path(f"/tmp/pysched-ssh-{os.geteuid()}")
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
    except OSError as error:
        raise SourceError(f"cannot create {directory}: {error.strerror}") from None
    if status.st_uid != os.geteuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise SourceError(f"{directory} must be a directory of yours with mode 700; remove it")
    return directory
