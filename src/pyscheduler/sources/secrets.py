"""Reading of a source's credentials, and their removal from text."""

import os
import subprocess
from pathlib import Path

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig

_COMMAND_TIMEOUT_SECONDS = 30
_REDACTED = "[redacted]"


class SecretReader:
    """Reads secrets on every call, so that rotated ones apply, and remembers them for `redact`."""

    def __init__(self, config: SourceConfig) -> None:
        self._options = config.options
        self._secrets: set[str] = set()

    def read_password(self) -> str | None:
        """Return the value of the variable that `password_env` names; None without that key."""
        if "password_env" not in self._options:
            return None
        return self.register_secret(self._read_variable("password_env"))

    def read_token(self) -> str | None:
        """Return the token from `token_env`, `token_file` or `token_command`; None without them."""
        if (key := "token_env") in self._options:
            text = self._read_variable(key)
        elif (key := "token_file") in self._options:
            text = _read_token_file(self._options[key])
        elif (key := "token_command") in self._options:
            text = _run_token_command(self._options[key])
        else:
            return None
        token = text.strip()
        # An HTTP library would quote an invalid header value in its error.
        if not (token and token.isascii() and token.isprintable()):
            raise SourceError(f"{key}: the token must be one line of printable ASCII")
        return self.register_secret(token)

    def register_secret(self, secret: str) -> str:
        """Add `secret`, such as a session token, to the values that `redact` removes."""
        self._secrets.add(secret)
        return secret

    def redact(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, _REDACTED)
        return text

    def _read_variable(self, key: str) -> str:
        name = self._options[key]
        if not (value := os.environ.get(name)):
            raise SourceError(f"{key}: the environment variable {name} is not set")
        return value


def _read_token_file(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise SourceError(f"token_file: {path} cannot be read: {error.strerror}") from None


def _run_token_command(command: str | tuple[str, ...]) -> str:
    """Return the stdout of `command`. Errors omit it and its output, which may be secret."""
    try:
        process = subprocess.run(
            command,
            shell=isinstance(command, str),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT_SECONDS,
            start_new_session=True,  # so that it cannot prompt on the timeline's terminal
        )
    except subprocess.TimeoutExpired:
        raise SourceError(f"token_command timed out after {_COMMAND_TIMEOUT_SECONDS}s") from None
    except OSError as error:
        raise SourceError(f"token_command cannot be started: {error.strerror}") from None
    if process.returncode:
        raise SourceError(f"token_command exited with status {process.returncode}")
    return process.stdout.decode(errors="replace")
