"""Delivery of one event to one channel."""

import os
import signal
import subprocess
from pathlib import Path
from typing import Protocol

import msgspec

from pyscheduler.alerts.events import AlertEvent
from pyscheduler.config.errors import ConfigError, ConfigIssue
from pyscheduler.errors import DeliveryError
from pyscheduler.schedule.model.alerts import AlertChannel
from pyscheduler.schedule.model.config import Config

SEND_TIMEOUT_SECONDS = 30


class Notifier(Protocol):
    @property
    def is_paging(self) -> bool:
        """Whether the service keeps incidents, which an alert's `id` opens and resolves."""

    def send_alert(self, event: AlertEvent) -> None:
        """Raise `DeliveryError` on failure. Its message holds no secret."""


class CommandNotifier:
    is_paging = False

    def __init__(self, command: str | tuple[str, ...], cwd: Path | None) -> None:
        self._command, self._cwd = command, cwd

    def send_alert(self, event: AlertEvent) -> None:
        try:
            process = subprocess.Popen(
                self._command,
                shell=isinstance(self._command, str),
                cwd=self._cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise DeliveryError(f"the command cannot be started: {error.strerror}") from None
        with process:
            try:
                process.communicate(msgspec.json.encode(event) + b"\n", SEND_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise DeliveryError(
                    f"the command timed out after {SEND_TIMEOUT_SECONDS}s"
                ) from None
        if process.returncode:
            raise DeliveryError(f"the command exited with status {process.returncode}")


class InvalidNotifier:
    """Fails every delivery, so that the events of a misconfigured channel wait in the outbox."""

    is_paging = False

    def __init__(self, error_message: str) -> None:
        self.error_message = error_message

    def send_alert(self, event: AlertEvent) -> None:
        raise DeliveryError(self.error_message)


def build_notifier(channel: AlertChannel, store_path: Path | None) -> Notifier:
    if channel.command:
        return CommandNotifier(channel.command, channel.cwd)
    if not (url := channel.url or os.environ.get(channel.url_env or "", "").strip()):
        return InvalidNotifier(f"url_env: the environment variable {channel.url_env} is not set")

    from pyscheduler.alerts.apprise_notifier import AppriseNotifier

    try:
        return AppriseNotifier(url, store_path, SEND_TIMEOUT_SECONDS)
    except DeliveryError as error:
        return InvalidNotifier(f"{'url' if channel.url else f'${channel.url_env}'}: {error}")


def check_channels(config: Config, *, require_variables: bool) -> None:
    """Raise `ConfigError` for the URLs that Apprise rejects.

    An unset `url_env` variable is an error only if `require_variables`.
    """
    issues = [
        ConfigIssue(channel.file, channel.line, f"alert channel {name!r}: {notifier.error_message}")
        for name, channel in config.alerts.items()
        if require_variables or not channel.url_env or channel.url_env in os.environ
        if isinstance(notifier := build_notifier(channel, None), InvalidNotifier)
    ]
    if issues:
        raise ConfigError(issues, config.patterns)
