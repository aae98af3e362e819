"""HTTP requests to Airflow: authentication, limits, paging and error messages."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, cached_property
from typing import Any, cast
from urllib.parse import quote

import httpx2
import msgspec

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.airflow.replies import Health, Token
from pyscheduler.sources.secrets import SecretReader

PAGE_SIZE = 100  # Airflow's default maximum; it silently lowers a larger limit
MAX_REPLY_BYTES = 64 * 2**20
TIMEOUT_SECONDS = 60
_CONNECT_TIMEOUT_SECONDS = 10
_MAX_DETAIL_LENGTH = 200
_MAX_PAGE_COUNT = 100_000

type Query = Mapping[str, str | int | list[str] | None]


class ReplyError(SourceError):
    """Airflow answered, with an error `status` or with a reply of an unexpected form."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.is_temporary = status in (429, 502, 503, 504)


def build_path(*segments: str | int) -> str:
    """Return the path of `segments` under `/api/v2`. Each stays one segment, whatever it holds."""
    encoded = (quote(str(segment), safe="") for segment in segments)
    return "/".join(["/api/v2", *(s if s.strip(".") else s.replace(".", "%2E") for s in encoded)])


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


@cache
def _build_page_type(key: str, item_type: type) -> type:
    fields = [
        ("items", list[item_type]),  # type: ignore[valid-type]
        ("total_entries", int | None, None),
        ("next_cursor", str | None | msgspec.UnsetType, msgspec.UNSET),
    ]
    return msgspec.defstruct("Page", fields, rename={"items": key})  # type: ignore[arg-type]


class AirflowClient:
    def __init__(self, config: SourceConfig, secrets: SecretReader) -> None:
        self._options, self._secrets = config.options, secrets
        self._url: str = config.options["url"]
        self._token: str | None = None
        self._date_header = ""

    @cached_property
    def _http(self) -> httpx2.Client:
        context = None
        if ca_file := self._options.get("ca_file"):
            context = ssl.create_default_context()
            try:
                context.load_verify_locations(ca_file)
            except OSError as error:
                raise SourceError(
                    f"ca_file: {ca_file} cannot be loaded: {error.strerror}"
                ) from None
        timeout = httpx2.Timeout(TIMEOUT_SECONDS, connect=_CONNECT_TIMEOUT_SECONDS)
        return httpx2.Client(verify=context or True, timeout=timeout, follow_redirects=False)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    def read_health(self) -> tuple[Health, float | None]:
        """Return Airflow's health and the time on its clock. It sends no credentials."""
        try:
            health = self._send("GET", build_path("monitor", "health"), Health)
        except ReplyError as error:
            if error.status in (401, 403):  # a proxy in front of Airflow authenticates
                health = self.read(build_path("monitor", "health"), Health)
            elif error.status == 404:
                raise SourceError(self._describe_missing_api()) from None
            else:
                raise
        with suppress(ValueError):
            return health, parsedate_to_datetime(self._date_header).timestamp()
        return health, None

    def read[T](self, path: str, reply_type: type[T], query: Query | None = None) -> T:
        return self.request("GET", path, reply_type, query)

    def read_optional[T](
        self, path: str, reply_type: type[T], query: Query | None = None
    ) -> T | None:
        """Return None if the resource has been deleted."""
        try:
            return self.read(path, reply_type, query)
        except ReplyError as error:
            if error.status != 404:
                raise
        return None

    def read_private[T](
        self, path: str, reply_type: type[T], query: Query | None = None
    ) -> T | None:
        """Return the reply of a `/ui` endpoint, or None if it has changed or is not permitted."""
        try:
            return self.read(path.replace(build_path(), "/ui", 1), reply_type, query)
        except ReplyError as error:
            if error.is_temporary:  # the caller would cache None
                raise
        return None

    def read_page[T](
        self, path: str, key: str, item_type: type[T], query: Query, position: str | int = ""
    ) -> tuple[list[T], str | int | None]:
        """Return the list `key` of the page at `position`, and the next position or None.

        A position is a cursor, or an offset where the endpoint has no cursors.
        """
        paging = {"cursor" if isinstance(position, str) else "offset": position}
        page_type = _build_page_type(key, cast("type", item_type))
        page: Any = self.read(path, page_type, {"limit": PAGE_SIZE, **query, **paging})
        if page.next_cursor is not msgspec.UNSET:
            return page.items, page.next_cursor if page.items else None
        offset = (position if isinstance(position, int) else 0) + len(page.items)
        return page.items, offset if page.items and offset < (page.total_entries or 0) else None

    def iter_pages[T](
        self, path: str, key: str, item_type: type[T], query: Query, position: str | int = ""
    ) -> Iterator[tuple[list[T], str | int | None]]:
        for _ in range(_MAX_PAGE_COUNT):
            items, next_position = self.read_page(path, key, item_type, query, position)
            if next_position == position:
                break
            yield items, next_position
            if next_position is None:
                return
            position = next_position
        raise SourceError(f"the pages of GET {path} do not end")

    def iter_items[T](self, path: str, key: str, item_type: type[T], query: Query) -> Iterator[T]:
        for items, _ in self.iter_pages(path, key, item_type, query):
            yield from items

    def request[T](
        self,
        method: str,
        path: str,
        reply_type: type[T],
        query: Query | None = None,
        body: object = None,
    ) -> T:
        if self._token:
            try:
                return self._send(method, path, reply_type, query, body, self._token)
            except ReplyError as error:
                # An expired token gives 401, and one that is signed with a former key gives 403.
                if error.status not in (401, 403):
                    raise
        self._token = self._secrets.read_token() or self._log_in()
        try:
            return self._send(method, path, reply_type, query, body, self._token)
        except ReplyError as error:
            if error.status == 401:
                raise SourceError(self._describe_rejection(error)) from None
            raise

    def _log_in(self) -> str | None:
        if (password := self._secrets.read_password()) is None:
            return None
        username = self._options["username"]
        body = {"username": username, "password": password}
        try:
            token = self._send("POST", "/auth/token", Token, body=body).access_token
        except ReplyError as error:
            if error.status not in (400, 401, 403):
                raise SourceError(str(error)) from None
            variable = self._options["password_env"]
            raise SourceError(
                f"Airflow rejected the username {username!r} or the password in ${variable}"
            ) from None
        if not (token.isascii() and token.isprintable()):
            raise SourceError("POST /auth/token returned a token that is not printable ASCII")
        return self._secrets.register_secret(token)

    def _describe_rejection(self, error: ReplyError) -> str:
        if self._token:
            return f"Airflow rejected the token: {error}"
        return (
            "Airflow requires a login; set `username` and `password_env`, or a token, on the "
            "source. With --source, set AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or AIRFLOW_TOKEN"
        )

    def _describe_missing_api(self) -> str:
        with suppress(ReplyError):
            self._send("GET", "/api/v1/health", Health)
            return f"{self._url} is Airflow 2, which is not supported; pysched needs Airflow 3"
        return f"{self._url} has no Airflow 3 API at /api/v2; check `url`"

    def _send[T](
        self,
        method: str,
        path: str,
        reply_type: type[T],
        query: Query | None = None,
        body: object = None,
        token: str | None = None,
    ) -> T:
        headers = {"Accept": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        parameters = {key: value for key, value in (query or {}).items() if value is not None}
        label, deadline = f"{method} {path}", time.monotonic() + TIMEOUT_SECONDS
        content = bytearray()
        try:
            request = self._http.build_request(
                method, self._url + path, params=parameters, json=body, headers=headers
            )
            with closing(response := self._open_response(request)):
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        limit = f"{MAX_REPLY_BYTES // 2**20} MiB"
                        raise SourceError(f"the reply to {label} is larger than {limit}")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("")
        except httpx2.HTTPError as error:
            raise SourceError(self._describe_transport_error(error, label)) from None
        self._date_header = response.headers.get("Date", "")
        if not response.is_success:
            raise ReplyError(self._describe_status(response, content, label), response.status_code)
        try:
            return msgspec.json.decode(content, type=reply_type)
        except msgspec.ValidationError as error:
            message = f"the reply to {label} is not as Airflow 3 documents it: {error}"
        except msgspec.DecodeError, UnicodeError, RecursionError:
            message = f"the reply to {label} is truncated, or is not JSON"
        raise ReplyError(message, response.status_code)

    def _open_response(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET":
            # The server closes a reused connection without notice, as it does after a 500.
            with suppress(httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                return self._http.send(request, stream=True)
        return self._http.send(request, stream=True)

    def _describe_transport_error(self, error: httpx2.HTTPError, label: str) -> str:
        cause: BaseException = error
        while next_cause := cause.__cause__ or cause.__context__:
            if isinstance(cause := next_cause, ssl.SSLCertVerificationError):
                return (
                    f"the certificate of {self._url} is not trusted: {cause.verify_message}; "
                    "for a private CA, set `ca_file`"
                )
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return f"cannot connect to {self._url}: {str(error) or 'timed out'}"
        if isinstance(error, httpx2.TimeoutException):
            return f"{label} timed out after {TIMEOUT_SECONDS}s"
        return f"the reply to {label} is truncated: {error}"

    def _describe_status(self, response: httpx2.Response, content: bytearray, label: str) -> str:
        if response.is_redirect:
            target = response.headers.get("Location", "").partition("?")[0][:_MAX_DETAIL_LENGTH]
            return f"{label} redirects to {target}, which is not followed; check `url`"
        message = f"{label} returned {response.status_code} {response.reason_phrase}".rstrip()
        with suppress(msgspec.DecodeError, UnicodeError, KeyError):
            detail = str(msgspec.json.decode(content, type=dict)["detail"])
            if detail != response.reason_phrase:
                # Redacted first, because a truncated secret would not be recognized.
                message += f": {self._secrets.redact(detail)[:_MAX_DETAIL_LENGTH]}"
        if response.status_code == 403:
            role = "the Viewer role" if label.startswith("GET") else "a role that may edit the DAG"
            message += f"; this needs a valid token with {role}"
        return message
