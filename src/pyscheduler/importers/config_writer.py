"""Format imported jobs as config YAML that is easy to edit by hand."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

from pyscheduler.importers.results import ImportedClock, ImportedJob
from pyscheduler.schedule.clocks import Anacron, Cron, OnCalendar
from pyscheduler.schedule.timeutils.durations import HOUR, MINUTE

type YamlValue = str | int | list[YamlValue] | dict[str, YamlValue]

_HEADER_COMMENT = """\
# Written by `pysched import`. These jobs are external: pysched only monitors them.
# Add `depends_on` and other keys freely. Importing again with --update keeps them.
"""
_YAML_KEYWORDS = frozenset({"true", "false", "yes", "no", "on", "off", "y", "n", "null"})


def format_config(jobs: Sequence[ImportedJob], zone: ZoneInfo, store_path: Path) -> str:
    header = (
        f"{_HEADER_COMMENT}"
        f"timezone: {format_inline_yaml(zone.key)}\n"
        f"store: {format_inline_yaml(str(store_path))}\n\n"
    )
    if not jobs:
        return f"{header}jobs: {{}}\n"
    return f"{header}jobs:\n" + "\n".join(format_job(imported_job, "  ") for imported_job in jobs)


def format_job(imported_job: ImportedJob, indent: str) -> str:
    keys: dict[str, YamlValue] = {
        "description": imported_job.description,
        "external": True,
        **{key: value for key, value in build_timing_keys(imported_job).items() if value != "0s"},
        "monitor": not imported_job.parent,
        "owner": imported_job.user,
        "tags": [imported_job.tag],
        "fingerprint": imported_job.fingerprint,
    }
    lines = (
        f"{indent * 2}{key}: {format_inline_yaml(value)}\n"
        for key, value in keys.items()
        if (not value if key == "monitor" else value)
    )
    return f"{indent}{format_inline_yaml(imported_job.name)}:\n{''.join(lines)}"


def build_timing_keys(imported_job: ImportedJob) -> dict[str, YamlValue]:
    """Return the config keys whose values come from the crontab or timer."""
    clocks = list(map(_build_clock_value, imported_job.clocks))
    keys: dict[str, YamlValue] = {"schedule": clocks[0] if len(clocks) == 1 else clocks or "manual"}
    if imported_job.zone:
        keys["timezone"] = imported_job.zone.key
    for key, seconds in (("jitter", imported_job.jitter), ("grace", imported_job.grace)):
        if seconds is not None:
            keys[key] = format_exact_duration(round(seconds))
    if imported_job.success_exit_codes:
        keys["success_exit_codes"] = list(imported_job.success_exit_codes)
    return keys


def _build_clock_value(clock: ImportedClock) -> YamlValue:
    if isinstance(clock, Cron):
        return {"cron": clock.expression, "dialect": clock.dialect or "debian"}
    if isinstance(clock, OnCalendar):
        return {"on_calendar": clock.expression}
    keys: dict[str, YamlValue] = {clock.config_key: clock.period}
    if isinstance(clock, Anacron):
        keys["at"] = clock.at
    if clock.next_elapse:
        keys["next_elapse"] = re.sub(r" UTC(?=[-+])", "", str(clock.next_elapse))
    return keys


def format_exact_duration(seconds: int) -> str:
    """Format `seconds` without the rounding that displayed durations use."""
    parts = {"h": seconds // HOUR, "m": seconds % HOUR // MINUTE, "s": seconds % MINUTE}
    return "".join(f"{count}{unit}" for unit, count in parts.items() if count) or "0s"


def format_inline_yaml(value: YamlValue) -> str:
    """Format `value` as single-line YAML.

    Cron expressions are always quoted, so that they stay valid if edited to start with `*`.
    """
    match value:
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case list():
            return f"[{', '.join(map(format_inline_yaml, value))}]"
        case dict():
            pairs = (f"{key}: {format_inline_yaml(item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
    is_plain_scalar = re.fullmatch(r"[A-Za-z/][\w./@+-]*|([0-9]+(mo|[ydhms]))+", value, re.ASCII)
    if is_plain_scalar and value.lower() not in _YAML_KEYWORDS:
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())
