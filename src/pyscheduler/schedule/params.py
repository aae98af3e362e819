"""The `params` of a firing."""

from collections.abc import Mapping
from typing import Any

import msgspec

from pyscheduler.errors import InvalidValue

type ParamValue = str | int | float | bool | list[Any] | dict[str, Any] | None
# Pass new values through `freeze_params`: `frozenset(params.items())` is used as a key.
type Params = Mapping[str, ParamValue]
NO_PARAMS: Params = {}

_decode_json_params = msgspec.json.Decoder(Params).decode


class _HashableList(list[Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


class _HashableDict(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze_params(params: Mapping[str, object]) -> Params:
    """Return a copy of `params` with hashable values. Raises `InvalidValue` if not JSON."""
    return {name: _freeze_value(name, value) for name, value in params.items()}


def decode_params(json_text: str) -> Params:
    return freeze_params(_decode_json_params(json_text))


def format_param_value(value: ParamValue) -> str:
    """Return the text that a command receives and every screen shows."""
    if isinstance(value, bool | list | dict | None):
        return msgspec.json.encode(value, order="sorted").decode()
    return str(value)


def format_params(params: Params, separator: str = " ") -> str:
    return separator.join(f"{name}={format_param_value(params[name])}" for name in sorted(params))


def _freeze_value(name: str, value: object) -> ParamValue:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return _HashableList(_freeze_value(name, item) for item in value)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return _HashableDict((key, _freeze_value(name, item)) for key, item in value.items())
    raise InvalidValue(
        f"param {name!r} must be a string, a number, a boolean, a list or a mapping with "
        f"string keys, not {value!r}"
    )
