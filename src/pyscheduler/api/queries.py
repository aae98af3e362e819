"""Query parameter types, used both to validate requests and to generate the OpenAPI document."""

import re
from typing import Annotated, get_origin

import msgspec
from msgspec import Meta, Struct
from starlette.datastructures import QueryParams

from pyscheduler.errors import InvalidValue
from pyscheduler.text import format_suggestion

MAX_WINDOW_DAYS = 366

_TIME_FORMAT_HELP = (
    "ISO 8601, 18:30, +6h or -2d. Without a UTC offset, the config's time zone applies."
)
_MAX_PARAMETER_LENGTH = 500
_DECODED_PLUS = re.compile(r"^ |(?<=:[0-9]{2}) (?=[0-9:]+$)|(?<=\.[0-9]{3}) |(?<=\.[0-9]{6}) ")


def _build_time_meta(description: str) -> Meta:
    return Meta(description=f"{description} {_TIME_FORMAT_HELP}", min_length=1)


class Query(Struct, kw_only=True):
    now: Annotated[str, _build_time_meta("Use only the data recorded by this time.")] = ""


class ForecastQuery(Query):
    start: Annotated[str, _build_time_meta("Window start, exclusive. Default: now.")] = ""
    end: Annotated[
        str,
        _build_time_meta(
            f"Window end. Default: 24 hours after start. Maximum: {MAX_WINDOW_DAYS} days after."
        ),
    ] = ""
    job: Annotated[list[str], Meta(description="Only these jobs.")] = []
    tag: Annotated[list[str], Meta(description="Only jobs with one of these tags.")] = []


class RunsQuery(Query):
    start: Annotated[str, _build_time_meta("Only runs that started at or after this time.")] = ""
    end: Annotated[str, _build_time_meta("Only runs that started before this time.")] = ""
    job: Annotated[list[str], Meta(description="Only these jobs.")] = []
    limit: Annotated[int, Meta(description="Maximum runs per page.", ge=1, le=10_000)] = 1000
    cursor: Annotated[str, Meta(description="From the Link header of the previous page.")] = ""


def parse_query[Q: Query](query_params: QueryParams, query_type: type[Q]) -> Q:
    """Convert `query_params` to `query_type`, or raise `InvalidValue`.

    Unknown and repeated parameters are errors, because ignoring one would give a wrong result.
    """
    field_types = {field.name: field.type for field in msgspec.structs.fields(query_type)}
    values: dict[str, object] = {}
    for name in query_params:
        raw_values = query_params.getlist(name)
        if max(map(len, [name, *raw_values])) > _MAX_PARAMETER_LENGTH:
            raise InvalidValue(
                f"parameter {name[:40]!r} exceeds the limit of {_MAX_PARAMETER_LENGTH} characters"
            )
        if name not in field_types:
            hint = format_suggestion(name, field_types) or f"; use one of {', '.join(field_types)}"
            raise InvalidValue(f"unknown parameter {name!r}{hint}")
        is_list = get_origin(field_types[name].__origin__) is list
        if len(raw_values) > 1 and not is_list:
            raise InvalidValue(f"{name} is given more than once")
        try:
            values[name] = msgspec.convert(
                raw_values if is_list else raw_values[0], field_types[name], strict=False
            )
        except msgspec.ValidationError as error:
            reason = str(error).replace("`", "").lower() if raw_values[0] else "it is empty"
            raise InvalidValue(f"{name} cannot be {raw_values[0]!r}: {reason}") from None
    return msgspec.convert(values, query_type)


def restore_plus_signs(time_text: str) -> str:
    """Restore each unescaped `+` that URL decoding turned into a space: `+6h`, `…T09:00+01:00`."""
    return _DECODED_PLUS.sub("+", time_text)
