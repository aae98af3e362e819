"""Finds the config, its store and its top-level keys for `pysched exec`.

This module imports nothing slow: no YAML parser, `pathlib` or `re`. `paths` wraps it in `Path`.
"""

import os
from itertools import pairwise

from pyscheduler.config.yaml_constants import MAX_BYTES, NULL_LITERALS

CONFIG_FILE_NAME = "scheduler.yaml"

_BOM = b"\xef\xbb\xbf"
_KEY_BYTES = b"abcdefghijklmnopqrstuvwxyz_-"
# A value of only these bytes means the same to YAML, quoted or not.
_LITERAL_BYTES = _KEY_BYTES + _KEY_BYTES.upper() + b"0123456789./~"


def find_config_name(config_option: str | None) -> str | None:
    """Return the config's file name, or None if there is none.

    Precedence: `config_option`, PYSCHED_CONFIG, the working directory, the user's config directory.
    """
    if explicit_name := config_option or os.environ.get("PYSCHED_CONFIG"):
        return explicit_name
    if os.path.exists(CONFIG_FILE_NAME):
        return CONFIG_FILE_NAME
    user_config_name = os.path.join(get_user_directory_name("config"), CONFIG_FILE_NAME)
    return user_config_name if os.path.exists(user_config_name) else None


def find_store_name(config_option: str | None) -> str:
    """Return the store's file name. Only the `store` key is read: the rest may be invalid."""
    if not os.environ.get("PYSCHED_STORE") and (config_name := find_config_name(config_option)):
        store_setting = read_top_level_key(config_name, "store")
        return resolve_store_name(_make_absolute(config_name), store_setting)
    return get_default_store_name()


def get_default_store_name() -> str:
    if explicit_name := os.environ.get("PYSCHED_STORE"):
        return _make_absolute(explicit_name)
    return os.path.join(get_user_directory_name("data"), "runs.db")


def resolve_store_name(config_name: str | os.PathLike[str], store_setting: str | None) -> str:
    store_name = os.path.expanduser(store_setting or ".pysched/runs.db")
    return os.path.join(os.path.dirname(config_name), store_name)


def get_user_directory_name(kind: str) -> str:
    import platformdirs

    return str(getattr(platformdirs, f"user_{kind}_path")("pysched"))


def compute_config_fingerprint(patterns: tuple[str, ...]) -> list[object]:
    """Return a value that changes when a file matching `patterns` is edited, added or removed."""
    file_states: list[object] = []
    for name in sorted(name for pattern in patterns for name in _expand_pattern(pattern)):
        try:
            file_stat = os.stat(name)
        except OSError:
            continue
        file_states.append((name, file_stat.st_ino, file_stat.st_size, file_stat.st_ctime_ns))
    return file_states


def read_top_level_key(path: str | os.PathLike[str], key: str) -> str | None:
    """Return the text of `key` in the config at `path`, even if the rest of it is invalid."""
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError:
        return None
    # Parsing only the key's line is fast and tolerates other errors, so try it first.
    if line := _find_key_line(source, key.encode()):
        return _read_literal_value(line) or _parse_key([line, source], key)
    return _parse_key([source], key) if _may_define_key(source, key.encode()) else None


def _make_absolute(name: str) -> str:
    """Unlike `abspath`, keep `..`, which may follow a symlink."""
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def _expand_pattern(pattern: str) -> list[str]:
    if not any(character in pattern for character in "*?["):
        return [pattern]
    import glob

    return glob.glob(pattern)


def _find_key_line(source: bytes, key: bytes) -> bytes | None:
    """Return the first line that starts with `key` and a colon."""
    source = b"\n" + source.removeprefix(_BOM)
    index, lowercase_source = 0, source.lower()
    while index := lowercase_source.find(b"\n" + key, index) + 1:
        end = source.find(b"\n", index)
        line = source[index : end if end > 0 else None]
        if line[len(key) :].lstrip(b" \t").startswith(b":"):
            return line
    return None


def _may_define_key(source: bytes, key: bytes) -> bool:
    """Return whether `key` precedes a colon anywhere: indented, quoted, in braces or in UTF-16."""
    parts = source.replace(b"\0", b"").lower().split(key)
    return any(
        after.lstrip(b"\"'").lstrip().startswith(b":")
        and not ((before and before[-1] in _KEY_BYTES) or before.endswith(b"# "))
        for before, after in pairwise(parts)
    )


def _read_literal_value(line: bytes) -> str | None:
    """Return the value in `line`, or None if only the YAML parser can tell."""
    text = line.removesuffix(b"\r").partition(b":")[2]
    value = text.partition(b" #")[0].strip(b" ")
    if len(value) > 2 and value[0] == value[-1] and value[0] in b"\"'":
        value = value[1:-1]
    if value.strip(_LITERAL_BYTES) or value.startswith(b"-") or not text.startswith(b" "):
        return None
    return None if value.decode() in NULL_LITERALS else value.decode()


def _parse_key(sources: list[bytes], key: str) -> str | None:
    from pyscheduler.config.errors import ConfigError
    from pyscheduler.config.yaml_nodes import parse_yaml

    for source in sources:
        try:
            root = parse_yaml(source, "", [])
        except ConfigError:
            continue
        for name, (_, node) in root.value.items() if isinstance(root.value, dict) else ():
            if name.lower() == key and isinstance(node.value, str) and not node.is_null:
                return node.value if "\0" not in node.value else None
    return None
