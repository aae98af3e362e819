"""Continuous syncing in a child process."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from pyscheduler.schedule.model.config import Config
from pyscheduler.workspace.background_process import MessageLogger, keep_running
from pyscheduler.workspace.workspace import Workspace


def sync_continuously(
    workspace: Workspace,
    get_config: Callable[[], Config],
    log_message: MessageLogger = lambda _: None,
) -> AbstractContextManager[None]:
    """Keep a syncing process alive during the block, from the time that the config has sources."""
    return keep_running(
        lambda: ["sync", "--watch", *workspace.sync_arguments] if get_config().sources else None,
        log_message,
    )
