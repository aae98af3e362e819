"""The config keys of each source type. The adapters are in `sources/registry.py`."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from pyscheduler.config.field_types import (
    BOOLEAN_TYPE,
    PATH_TYPE,
    TEXT_TYPE,
    TIMEZONE_TYPE,
    FieldType,
    build_scalar_type,
    build_union_type,
    dict_of,
    list_of,
)
from pyscheduler.config.sections.kubernetes import KUBERNETES_SOURCE_FIELDS
from pyscheduler.errors import InvalidValue
from pyscheduler.text import join_words


class SourceType(Struct, frozen=True):
    """The keys that a source type adds to the common ones; they become `SourceConfig.options`."""

    fields: Mapping[str, FieldType[Any]] = {}
    required: tuple[str, ...] = ()
    argument_key: str | None = None  # the key that `--source TYPE:ARGUMENT` sets
    # Returns the source's name for that argument.
    derive_name: Callable[[str], str] = str
    # Returns further keys for that argument, such as credentials from the environment.
    derive_options: Callable[[str], Mapping[str, str]] | None = None
    check_options: Callable[[Mapping[str, Any]], None] | None = None  # raises `InvalidValue`
    is_listed: bool = True  # in the JSON schema and in error messages


def _parse_ssh_destination(text: str) -> str:
    # ssh substitutes the name into a ProxyCommand, and takes a leading - as an option.
    if not re.fullmatch(r"(ssh://)?(\w[\w.+@-]*@)?[\w\[:][\w.:%\[\]-]*", text, re.ASCII):
        raise InvalidValue(
            f"{text!r} is not a host; write HOST, USER@HOST or an alias of your SSH config"
        )
    if re.fullmatch(r"[^:/]+:[0-9]+", text):
        return f"ssh://{text}"
    return text


def _derive_host_name(destination: str) -> str:
    return destination.removeprefix("ssh://").rpartition("@")[2]


def _parse_base_url(text: str) -> str:
    # `text` is never quoted, because it may contain a password.
    if "@" in text:
        raise InvalidValue(
            "the URL must not contain credentials; use `username` and `password_env`, or with "
            "--source, AIRFLOW_USERNAME and AIRFLOW_PASSWORD"
        )
    pattern = r"https?://([\w.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?(/[\w.~%/-]*)?"
    match = re.fullmatch(pattern, url := text.strip(), re.IGNORECASE)
    if not match or int(match[2] or 0) > 65535:
        raise InvalidValue("write Airflow's base URL, such as https://airflow.example.org")
    return url.rstrip("/").removesuffix("/api/v2")


def _derive_airflow_credentials(_: str) -> dict[str, str]:
    if os.environ.get("AIRFLOW_TOKEN"):
        return {"token_env": "AIRFLOW_TOKEN"}
    if username := os.environ.get("AIRFLOW_USERNAME"):
        return {"username": username, "password_env": "AIRFLOW_PASSWORD"}
    return {}


def _check_credentials(options: Mapping[str, Any]) -> None:
    if len(keys := [key for key in _SECRET_FIELDS if key in options]) > 1:
        raise InvalidValue(f"{join_words(keys)} are alternatives; keep one")
    if ("username" in options) != ("password_env" in options):
        raise InvalidValue("username and password_env go together; give both or neither")


_SECRET_FIELDS: dict[str, FieldType[Any]] = {
    "password_env": TEXT_TYPE.with_description("The variable that holds the password."),
    "token_env": TEXT_TYPE.with_description("The variable that holds a bearer token."),
    "token_file": PATH_TYPE.with_description("The file that holds a bearer token."),
    "token_command": build_union_type(text=TEXT_TYPE, sequence=list_of(TEXT_TYPE)).with_description(
        "A command that prints a bearer token."
    ),
}

SOURCE_TYPES: dict[str, SourceType] = {
    "demo": SourceType(is_listed=False),  # for the config that `pysched demo` writes
    "system": SourceType(
        {"root": PATH_TYPE.with_description("Read beneath this directory, in place of /.")}
    ),
    "ssh": SourceType(
        {
            "host": build_scalar_type(_parse_ssh_destination).with_description(
                "The destination, as given to ssh."
            ),
            "ssh_options": list_of(TEXT_TYPE).with_description("More arguments for ssh."),
            "sudo": BOOLEAN_TYPE.with_description("Read the host as root, through `sudo -n`."),
            "config": TEXT_TYPE.with_description("The path of pysched's config on the host."),
        },
        required=("host",),
        argument_key="host",
        derive_name=_derive_host_name,
    ),
    "airflow": SourceType(
        {
            "url": build_scalar_type(_parse_base_url).with_description("Airflow's base URL."),
            "username": TEXT_TYPE.with_description("The user to log in as."),
            **_SECRET_FIELDS,
            "ca_file": PATH_TYPE.with_description("A PEM file with another CA to trust."),
            "timezone": TIMEZONE_TYPE.with_description(
                "The time zone of the DAGs' schedules. The default is the server's."
            ),
            "timezones": dict_of(TIMEZONE_TYPE).with_description("Other time zones, by DAG id."),
        },
        required=("url",),
        argument_key="url",
        derive_name=lambda _: "airflow",
        derive_options=_derive_airflow_credentials,
        check_options=_check_credentials,
    ),
    "kubernetes": SourceType(
        KUBERNETES_SOURCE_FIELDS,
        argument_key="context",
        derive_name=lambda context: context.rpartition("/")[2],  # an EKS context is an ARN
    ),
}
