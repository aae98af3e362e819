"""Resumable reading of a container's log."""

import re
import zlib
from collections.abc import Generator

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.sources.kubernetes.client import (
    REQUEST_TIMEOUT_SECONDS,
    ApiError,
    KubernetesClient,
    build_path,
)
from pyscheduler.sources.kubernetes.pods import find_main_container
from pyscheduler.sources.kubernetes.resources import Pod
from pyscheduler.sources.run_rows import MAX_LOG_TAIL_BYTES

_TIMESTAMP_PATTERN = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d) ")
_TAIL_LINE_COUNT = 1000
_TAIL_TIMEOUT_SECONDS = 5
_MAX_TAIL_REPLY_BYTES = 16 * 2**20
_FOLLOW_TIMEOUT_SECONDS = 300  # a silent stream is then opened again
# The pod is gone, or its container has not started or has been removed.
_NO_LOG_STATUSES = (400, 404)


class LogPosition(Struct, frozen=True):
    """The end of what has been read. The API resumes only at a whole second."""

    pod: str = ""
    container: str = ""
    second: str = ""  # of the newest line, in RFC 3339
    line_count: int = 0  # of that second
    checksum: int = 0  # of the first of those lines


def iter_log_chunks(
    client: KubernetesClient, pod: Pod, position: LogPosition, *, follow: bool = False
) -> Generator[tuple[bytes, LogPosition]]:
    """Yield the output of `pod` after `position`, each chunk with the position that follows it."""
    if not (container := find_main_container(pod)):
        return
    if (position.pod, position.container) != (pod.metadata.name, container.name):
        position = LogPosition(pod.metadata.name, container.name)
    query = {
        "container": container.name,
        "timestamps": "true",
        "sinceTime": position.second or None,
        "follow": "true" if follow else None,
    }
    timeout_seconds = _FOLLOW_TIMEOUT_SECONDS if follow else REQUEST_TIMEOUT_SECONDS
    second, line_count, checksum = position.second, position.line_count, position.checksum
    skip_count: int | None = None
    try:
        for lines in client.iter_line_batches(_build_log_path(pod), query, timeout_seconds):
            output = []
            for line in lines:
                if not (line.endswith(b"\n") or container.state.terminated):
                    break  # it is read again once it is complete
                match = _TIMESTAMP_PATTERN.match(line)
                text = line[match.end() :] if match else line
                line_second = (match[1] + match[2]).decode() if match else second
                if skip_count is None:  # after a rotation, the lines that were read are gone
                    is_repeated = line_second == second or zlib.crc32(text) == checksum
                    skip_count = line_count if is_repeated else 0
                if skip_count:
                    skip_count -= 1
                    continue
                if line_second > second:
                    second, line_count, checksum = line_second, 0, zlib.crc32(text)
                line_count += line_second == second
                output.append(text)
            if output:
                end = replace(position, second=second, line_count=line_count, checksum=checksum)
                yield b"".join(output), end
    except ApiError as error:
        if error.status not in _NO_LOG_STATUSES:
            raise


def fetch_log_tail(client: KubernetesClient, pod: Pod) -> bytes | None:
    """Return the end of the output of the latest terminated container of `pod`, if it exists."""
    if not (container := find_main_container(pod)):
        return None
    query = {
        "container": container.name,
        "previous": None if container.state.terminated else "true",
        "tailLines": _TAIL_LINE_COUNT,
        "limitBytes": _MAX_TAIL_REPLY_BYTES,
    }
    tail = b""
    try:
        for lines in client.iter_line_batches(_build_log_path(pod), query, _TAIL_TIMEOUT_SECONDS):
            tail = (tail + b"".join(lines))[-MAX_LOG_TAIL_BYTES:]
    except ApiError as error:
        if error.status not in _NO_LOG_STATUSES:
            raise
    return tail or None


def _build_log_path(pod: Pod) -> str:
    return build_path(pod.metadata.namespace, "pods", pod.metadata.name, "log")
