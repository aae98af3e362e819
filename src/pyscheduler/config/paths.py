"""The config path and the store path."""

from pathlib import Path

from pyscheduler.config import lookup
from pyscheduler.config.lookup import CONFIG_FILE_NAME as CONFIG_FILE_NAME
from pyscheduler.config.lookup import compute_config_fingerprint as compute_config_fingerprint


def find_config(config_option: str | None = None) -> Path | None:
    name = lookup.find_config_name(config_option)
    return Path(name) if name else None


def find_store(config: str | None = None) -> Path:
    return Path(lookup.find_store_name(config))


def get_default_store_path() -> Path:
    """Return the store path to use when there is no config."""
    return Path(lookup.get_default_store_name())


def resolve_store_path(config_path: Path, store_setting: str | None) -> Path:
    return Path(lookup.resolve_store_name(config_path, store_setting))


def get_user_directory(kind: str) -> Path:
    return Path(lookup.get_user_directory_name(kind))
