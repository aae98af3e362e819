"""Requests to the API server, with the official client's kubeconfig, credentials and TLS.

The client's generated methods are not used, because building their model objects costs many times
more than decoding the few fields that pysched reads.
"""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from pyscheduler.errors import SourceError
from pyscheduler.sources.kubernetes.kubeconfig import load_context
from pyscheduler.sources.kubernetes.resources import Resource
from pyscheduler.sources.secrets import SecretReader

if TYPE_CHECKING:
    import urllib3

REQUEST_TIMEOUT_SECONDS = 30

_CONNECT_TIMEOUT_SECONDS = 10
_MAX_REPLY_BYTES = 128 * 2**20
_MAX_LINE_BYTES = 16 * 2**20
_READ_SIZE = 2**18
_PAGE_SIZE = 500
_MAX_PAGE_COUNT = 2000
_MAX_LIST_ATTEMPTS = 3


class ApiError(SourceError):
    """The server answered with the HTTP error `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class TransportError(SourceError):
    """No complete reply arrived. The server may still have performed the request."""


class _ListMetadata(msgspec.Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class _Page[T](msgspec.Struct):
    metadata: _ListMetadata
    items: list[T] | None


def build_path(namespace: str, plural: str, *segments: str) -> str:
    """Return the path of `plural` in `namespace`, or in all namespaces if that is empty."""
    scope = ("namespaces", namespace) if namespace else ()
    root = "/api/v1" if plural == "pods" else "/apis/batch/v1"
    return "/".join([root, *(quote(part, safe="") for part in (*scope, plural, *segments))])


def decode_reply[T](data: bytes | msgspec.Raw, reply_type: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=reply_type)
    except msgspec.DecodeError as error:
        raise TransportError(f"the API server's reply is truncated or invalid: {error}") from None


class KubernetesClient:
    """A connection pool for one context of `kubeconfig`. Safe on any thread."""

    def __init__(self, kubeconfig: str, context: str | None, secrets: SecretReader) -> None:
        self._kubeconfig, self._secrets = kubeconfig, secrets
        self._lock = threading.Lock()
        self._responses: set[urllib3.BaseHTTPResponse] = set()
        self._is_closed = False
        self._context = load_context(kubeconfig, context)
        self.context_name, self.default_namespace = self._context.name, self._context.namespace

    def close(self) -> None:
        """Close the connections, which interrupts every read in progress."""
        self._is_closed = True
        for response in self._responses.copy():
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended
                response.shutdown()
        self._context.pool.clear()

    def send_request[T](
        self, method: str, path: str, reply_type: type[T], body: object = None, **query: object
    ) -> T:
        deadline, data = time.monotonic() + 2 * REQUEST_TIMEOUT_SECONDS, bytearray()
        with self._open_response(method, path, query, body) as response:
            while chunk := response.read1(_READ_SIZE):
                data += chunk
                if len(data) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                    raise TransportError(f"the reply to {method} {path} is too large or too slow")
        return decode_reply(bytes(data), reply_type)

    def list_objects[T: Resource](
        self, path: str, item_type: type[T], **query: object
    ) -> tuple[list[T], str]:
        """Return a consistent list of the objects at `path`, and its resource version."""
        page_type: Any = _Page[item_type]  # type: ignore[valid-type]
        items: list[T] = []
        token, attempt_count = None, 1
        for _ in range(_MAX_PAGE_COUNT):
            try:
                paging = {"limit": _PAGE_SIZE, "continue": token}
                page = self.send_request("GET", path, page_type, None, **query, **paging)
            except ApiError as error:
                if error.status != 410 or attempt_count == _MAX_LIST_ATTEMPTS:
                    raise
                items, token, attempt_count = [], None, attempt_count + 1  # the token has expired
                continue
            items += page.items or ()
            if not (token := page.metadata.token):
                return items, page.metadata.version
        raise SourceError(f"{path} has over {_MAX_PAGE_COUNT:,} pages; set `namespaces`")

    def iter_line_batches(
        self, path: str, query: Mapping[str, object], timeout_seconds: float
    ) -> Iterator[list[bytes]]:
        """Yield the lines of a reply as they arrive. Only the last may lack its newline."""
        partial_line = b""
        with self._open_response("GET", path, query, None, timeout_seconds) as response:
            while chunk := response.read1(_READ_SIZE):
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                if len(partial_line) > _MAX_LINE_BYTES:
                    lines.append(partial_line)
                    partial_line = b""
                if lines:
                    yield [line + b"\n" for line in lines]
        if partial_line:
            yield [partial_line]

    @contextmanager
    def _open_response(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: object,
        timeout_seconds: float = REQUEST_TIMEOUT_SECONDS,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        from urllib3.exceptions import HTTPError

        parameters = urlencode({key: value for key, value in query.items() if value is not None})
        url = f"{path}?{parameters}" if parameters else path
        try:
            response = self._start_request(method, url, body, timeout_seconds)
            if response.status == 401:  # the token may have been rotated
                response.close()
                with self._lock:
                    self._context = load_context(self._kubeconfig, self.context_name)
                response = self._start_request(method, url, body, timeout_seconds)
            self._responses.add(response)
            try:
                with closing(response):  # a reply that was read to its end keeps its connection
                    if response.status >= 300:
                        raise self._build_api_error(response)
                    yield response
            finally:
                self._responses.discard(response)
        except (HTTPError, OSError) as error:
            raise self._build_transport_error(error) from None

    def _start_request(
        self, method: str, url: str, body: object, timeout_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        from urllib3 import Timeout

        if self._is_closed:
            raise TransportError("the connection is closed")
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": media_type, "User-Agent": "pysched"}
        with self._lock:  # refreshes an expired token
            credentials = self._context.get_authorization()
        if credentials:
            headers["Authorization"] = credentials = credentials.strip()
            self._secrets.register_secret(credentials.partition(" ")[2])
            if not (credentials.isascii() and credentials.isprintable()):
                raise SourceError("the kubeconfig's token must be one line of printable ASCII")
        response: urllib3.BaseHTTPResponse = self._context.pool.request(
            method,
            self._context.server_url + url,
            body=None if body is None else json.dumps(body),
            headers=headers,
            timeout=Timeout(connect=_CONNECT_TIMEOUT_SECONDS, read=timeout_seconds),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        return response

    def _build_api_error(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        status, message = response.status, response.reason or ""
        with suppress(ValueError, KeyError, TypeError):
            message = self._secrets.redact(str(json.loads(response.read(2**16))["message"]))
        if status == 401 or "system:anonymous" in message:
            return ApiError(
                401,
                f"the API server rejected the credentials of the context {self.context_name!r}; "
                "check them with `kubectl auth whoami`",
            )
        if status == 403 and " cannot " in message:
            return ApiError(status, f"{message}; grant that in a Role")
        return ApiError(status, f"the API server answered {status}: {message}")

    def _build_transport_error(self, error: Exception) -> SourceError:
        from urllib3.exceptions import ProtocolError

        server = urlsplit(self._context.server_url).netloc.rpartition("@")[2]
        cause: BaseException = error
        while next_cause := cause.__cause__ or cause.__context__:
            cause = next_cause
        if verify_message := getattr(cause, "verify_message", None):
            return SourceError(
                f"the certificate of {server} is not trusted ({verify_message}); "
                "check `certificate-authority` in the kubeconfig"
            )
        if isinstance(error, ProtocolError):
            return TransportError(f"the reply from {server} is truncated")
        reason = getattr(cause, "strerror", None) or cause
        return TransportError(f"cannot reach {server}: {reason}")
