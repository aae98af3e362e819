"""The exit statuses that a service counts as a success."""

import os
import signal

from pyscheduler.importers.systemd.unit_files import Unit

# The names of `systemd-analyze exit-status` that a command can return: libc, LSB and BSD.
_LSB_NAMES = (
    "FAILURE INVALIDARGUMENT NOTIMPLEMENTED NOPERMISSION NOTINSTALLED NOTCONFIGURED NOTRUNNING"
)
_STATUSES_BY_NAME = {
    **{name: status for status, name in enumerate(_LSB_NAMES.split(), 1)},
    **{name.removeprefix("EX_"): getattr(os, name) for name in dir(os) if name.startswith("EX_")},
}


def read_success_exit_codes(service: Unit) -> tuple[int, ...]:
    """Return the non-zero statuses of `SuccessExitStatus=`. A signal is 128 plus its number."""
    statuses = set()
    for setting in service.get_settings("Service", "SuccessExitStatus"):
        for word in setting.value.split():
            signal_name = f"SIG{word.removeprefix('SIG')}"
            if word.isascii() and word.isdigit() and len(word) < 4:
                statuses.add(int(word))
            elif word in _STATUSES_BY_NAME:
                statuses.add(_STATUSES_BY_NAME[word])
            elif signal_name in signal.Signals.__members__:
                statuses.add(128 + signal.Signals[signal_name])
    return tuple(sorted(status for status in statuses if 0 < status < 256))
