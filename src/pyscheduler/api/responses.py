"""Shared response headers, body types and JSON response builders."""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Struct
from starlette.responses import Response

JSON_MEDIA_TYPE = "application/json"
DEFAULT_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Failure(Struct):
    """The reason that a request failed."""

    error: str


class Health(Struct):
    """Whether the config and the store can be read. It does not reflect the jobs' status."""

    status: Literal["ok", "unavailable"]


def build_json_response(
    value: object, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    all_headers = {**DEFAULT_HEADERS, **(headers or {})}
    return Response(msgspec.json.encode(value), status_code, all_headers, JSON_MEDIA_TYPE)


def build_error_response(
    status_code: int, error_message: str, headers: Mapping[str, str] | None = None
) -> Response:
    return build_json_response(Failure(error_message), status_code, headers)
