"""The environment that this process was started with."""

import os


def read_original_environment() -> dict[str, str]:
    """Return the environment as it was before Python's startup changed it.

    Under the C locale, as in cron, Python adds LC_CTYPE=C.UTF-8 (PEP 538), which changes how
    `sort`, `wc` and `grep` treat their input. Only Linux exposes the original; elsewhere this
    returns a copy of `os.environ`.
    """
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = file.read().split(b"\0")
    except OSError:
        return dict(os.environ)
    environment: dict[str, str] = {}
    for entry in entries:
        name, separator, value = os.fsdecode(entry).partition("=")
        if name and separator:
            environment.setdefault(name, value)  # getenv(3) returns the first duplicate.
    return environment
