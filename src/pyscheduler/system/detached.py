"""Start a module in a process that outlives its parent."""

import os
import subprocess
import sys
from collections.abc import Collection

from pyscheduler.errors import PyschedError
from pyscheduler.system.environment import read_original_environment


def spawn_detached(
    module: str, *arguments: str, pass_fds: Collection[int] = ()
) -> subprocess.Popen[bytes]:
    """Run `python -m module` in a new session, so that a terminal hangup does not reach it."""
    environment = dict(os.environ)
    if "LC_CTYPE" not in read_original_environment():
        environment.pop("LC_CTYPE", None)  # added by Python (PEP 538)
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    except OSError as error:
        raise PyschedError(f"cannot start a process: {error.strerror}") from None
