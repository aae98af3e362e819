"""Requests to `heartbeat_url`, by which an outside monitor notices that pysched has stopped."""

import threading
from collections.abc import Callable
from http.client import HTTPException
from math import inf
from urllib.error import HTTPError
from urllib.request import urlopen

_MIN_INTERVAL_SECONDS = 60
_TIMEOUT_SECONDS = 10


class HeartbeatSender:
    def __init__(self, log_message: Callable[[str], None]) -> None:
        self._log_message = log_message
        self._sent_at = -inf
        self._last_error = ""
        self._thread: threading.Thread | None = None

    def send_if_due(self, url: str, now: float) -> None:
        if not 0 <= now - self._sent_at < _MIN_INTERVAL_SECONDS:
            self._sent_at = now
            self._thread = threading.Thread(target=self._send_request, args=(url,), daemon=True)
            self._thread.start()

    def wait_for_request(self) -> None:
        if self._thread:
            self._thread.join(_TIMEOUT_SECONDS)

    def _send_request(self, url: str) -> None:
        # An exception's text may quote `url`, which is a secret.
        try:
            urlopen(url, timeout=_TIMEOUT_SECONDS).close()
            error_message = ""
        except HTTPError as error:
            error.close()
            error_message = f"HTTP status {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            error_message = type(getattr(error, "reason", error)).__name__
        if error_message and error_message != self._last_error:
            self._log_message(f"the request to heartbeat_url failed: {error_message}")
        self._last_error = error_message
