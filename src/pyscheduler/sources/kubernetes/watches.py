"""Watches: the streams of changes to one kind of object."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from pyscheduler.errors import SourceError
from pyscheduler.sources.kubernetes.client import (
    REQUEST_TIMEOUT_SECONDS,
    ApiError,
    KubernetesClient,
    TransportError,
    build_path,
    decode_reply,
)
from pyscheduler.sources.kubernetes.pods import JOB_NAME_LABEL
from pyscheduler.sources.kubernetes.resources import CronJob, Job, Pod, Resource

_OBJECT_TYPES: dict[str, Any] = {"cronjobs": CronJob, "jobs": Job, "pods": Pod}
# The server ends a watch after this long, so a longer silence is a broken connection.
_WATCH_SECONDS = 60
_REPLAY_SECONDS = 1  # the minimum; nothing marks the end of the past events
_MIN_RECONNECT_GAP_SECONDS = 1


class Collection(Struct, frozen=True):
    """The objects of one kind in one namespace, or in all of them if `namespace` is empty."""

    namespace: str
    plural: str

    @property
    def path(self) -> str:
        return build_path(self.namespace, self.plural)

    @property
    def label_selector(self) -> str | None:
        return JOB_NAME_LABEL if self.plural == "pods" else None


class Change(Struct, frozen=True, gc=False):
    type: str  # ADDED, MODIFIED, DELETED or BOOKMARK
    object: Resource


class _Event(Struct):
    type: str
    object: msgspec.Raw


class _Status(Struct):
    code: int = 500
    message: str = ""


def list_collection(client: KubernetesClient, collection: Collection) -> tuple[list[Resource], str]:
    item_type = _OBJECT_TYPES[collection.plural]
    return client.list_objects(collection.path, item_type, labelSelector=collection.label_selector)


def _iter_changes(
    client: KubernetesClient, collection: Collection, version: str, seconds: int
) -> Iterator[Change]:
    query = {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
        "labelSelector": collection.label_selector,
    }
    timeout_seconds = seconds + REQUEST_TIMEOUT_SECONDS
    for lines in client.iter_line_batches(collection.path, query, timeout_seconds):
        for line in lines:
            event = decode_reply(line, _Event)
            if event.type == "ERROR":  # an expired version arrives this way, under HTTP 200
                status = decode_reply(event.object, _Status)
                raise ApiError(status.code, f"the watch failed: {status.message}")
            yield Change(event.type, decode_reply(event.object, _OBJECT_TYPES[collection.plural]))


def replay_changes(client: KubernetesClient, collection: Collection, version: str) -> list[Change]:
    """Return the changes since `version`, or none if the server no longer has them."""
    changes: list[Change] = []
    with suppress(ApiError):
        changes.extend(_iter_changes(client, collection, version, _REPLAY_SECONDS))
    return changes


class Watch:
    """Collects the changes after `version` on a thread, until an error or the client's closing."""

    def __init__(
        self,
        client: KubernetesClient,
        collection: Collection,
        version: str,
        notify: Callable[[], None],
    ) -> None:
        self._client, self._collection, self._notify = client, collection, notify
        self._lock = threading.Lock()
        self._changes: list[Change] = []
        self._error: SourceError | None = None
        threading.Thread(target=self._run_loop, args=(version,), daemon=True).start()

    def pop_changes(self) -> tuple[list[Change], SourceError | None]:
        """Return the changes since the last call, and the error if the watch has ended."""
        with self._lock:
            changes, self._changes = self._changes, []
            return changes, self._error

    def _run_loop(self, version: str) -> None:
        error: SourceError = TransportError("the watch has ended")
        started_at = time.monotonic()
        try:
            while True:
                opened_at = time.monotonic()
                for change in _iter_changes(
                    self._client, self._collection, version, _WATCH_SECONDS
                ):
                    version = change.object.metadata.resource_version
                    with self._lock:
                        self._changes.append(change)
                    if change.type != "BOOKMARK":
                        self._notify()
                time.sleep(max(opened_at + _MIN_RECONNECT_GAP_SECONDS - time.monotonic(), 0))
        except SourceError as source_error:
            error = source_error
        finally:
            with self._lock:
                self._error = error
            # A watch that always fails at once must not cause a list in a tight loop.
            if time.monotonic() - started_at > _MIN_RECONNECT_GAP_SECONDS:
                self._notify()
