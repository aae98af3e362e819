"""Convert systemd timers to jobs: one job per target unit, however many timers start it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from pathlib import Path

from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.importers.config_writer import format_exact_duration
from pyscheduler.importers.exec_wrapper import find_exec_invocation
from pyscheduler.importers.files import list_directory
from pyscheduler.importers.results import ImportDiagnostic, ImportedClock, ImportedJob, ImportResult
from pyscheduler.importers.shell_commands import split_shell_words
from pyscheduler.importers.systemd.exit_statuses import read_success_exit_codes
from pyscheduler.importers.systemd.unit_files import (
    Unit,
    build_search_path,
    get_template_name,
    load_unit,
    parse_time_span,
)
from pyscheduler.schedule.clocks import OnCalendar, OnUnitActive, OnUnitInactive
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.text import format_suggestion, sanitize_text

SYSTEMD_TAG = "systemd"

_MONOTONIC_KEYS = (
    "OnActiveSec",
    "OnBootSec",
    "OnStartupSec",
    "OnUnitActiveSec",
    "OnUnitInactiveSec",
)
_RELATIVE_CLOCKS = {"OnUnitActiveSec": OnUnitActive, "OnUnitInactiveSec": OnUnitInactive}
_EVENT_KEYS = ("OnClockChange", "OnTimezoneChange")
_DELAY_KEYS = ("RandomizedDelaySec", "RandomizedOffsetSec")
_TIMER_KEYS = (
    *("OnCalendar", *_MONOTONIC_KEYS, *_EVENT_KEYS, *_DELAY_KEYS, "AccuracySec", "Unit"),
    *("Persistent", "FixedRandomDelay", "DeferReactivation", "WakeSystem", "RemainAfterElapse"),
)
_LINK_DIRECTORY_SUFFIXES = (".wants", ".requires")


@dataclass
class TimerImportResult(ImportResult):
    services: dict[str, Unit | None] = field(default_factory=dict)  # key: job name
    is_local: bool = False  # the units are this machine's, so configs that they name may be read


def import_timers(paths: Sequence[Path]) -> TimerImportResult:
    """Import the timers in `paths`. Each path is a timer, its service, or a unit directory."""
    import_result = TimerImportResult(tags={SYSTEMD_TAG}, is_local=True)
    files = [file for path in paths for file in _list_timer_files(path)]
    unit_directories = [_get_unit_directory(file) for file in files]
    unit_directories += [path for path in paths if path.is_dir()]
    unit_directories += [
        file.resolve().parent for file in files if file.is_symlink() and file.is_file()
    ]
    timers = {file.name: file for file in reversed(files)}
    instantiated_templates = {
        get_template_name(name) for name in timers if get_template_name(name) != name
    }
    jobs: dict[str, ImportedJob] = {}
    for name in sorted(timers.keys() - instantiated_templates):
        directories = build_search_path(
            [_get_unit_directory(timers[name]), *dict.fromkeys(unit_directories)]
        )
        if timer := load_unit(name, directories):
            add_timer(timer, directories, jobs, import_result)
        elif timers[name].is_symlink():
            import_result.add_rejection(str(timers[name]), 0, "the symlink's target does not exist")
        else:
            raise PyschedError(f"{timers[name]}: there is no such timer")
    import_result.jobs = list(jobs.values())
    return import_result


def _list_timer_files(path: Path) -> list[Path]:
    if path.is_dir():
        children = list_directory(path)
        link_directories = [
            child
            for child in children
            if child.suffix in _LINK_DIRECTORY_SUFFIXES and child.is_dir()
        ]
        children += [link for directory in link_directories for link in list_directory(directory)]
        if not (timers := [file for file in children if file.suffix == ".timer"]):
            raise PyschedError(f"{path}: there is no .timer file in this directory")
        return timers
    if path.suffix == ".timer":
        return [path]
    if path.suffix == ".service" and path.exists():  # a shell glob also matches these
        return [timer] if (timer := path.with_suffix(".timer")).exists() else []
    raise PyschedError(f"{path}: expected a .timer file or a directory of them")


def _get_unit_directory(file: Path) -> Path:
    return file.parent.parent if file.parent.suffix in _LINK_DIRECTORY_SUFFIXES else file.parent


def add_timer(
    timer: Unit,
    directories: Sequence[Path],
    jobs: dict[str, ImportedJob],
    import_result: TimerImportResult,
) -> None:
    """Add the job of `timer` to `jobs`. Its service is looked up in `directories`."""

    def add_note(reason: str) -> None:
        import_result.add_note(str(timer.path), 0, reason)

    target = _get_target_name(timer)
    service = load_unit(target, directories)
    if timer.is_masked or (service and service.is_masked):
        masked_name = timer.name if timer.is_masked else target
        import_result.add_rejection(str(timer.path), 0, f"{masked_name} is masked or empty")
        return
    if not (imported_job := _read_timer(timer, import_result)):
        return
    imported_job.name = sanitize_text(target.removesuffix(".service"))
    imported_job.unit, imported_job.timers = target, [timer.name]
    if service:
        _read_service(service, imported_job, import_result)
    else:
        add_note(f"{target} was not found; also pass its directory")
    if imported_job.name.endswith("@"):
        instance = timer.name.replace("@", "@NAME")
        add_note(f"the timer is a template; for one job per instance, pass each as {instance}")
    if (first_job := jobs.setdefault(imported_job.name, imported_job)) is not imported_job:
        add_note(f"{first_job.location} also starts {target}, so the two timers are merged")
        first_job.clocks += [
            clock for clock in imported_job.clocks if clock not in first_job.clocks
        ]
        first_job.timers.append(timer.name)
        first_job.jitter = max(first_job.jitter or 0, imported_job.jitter or 0)
        first_job.grace = max(first_job.grace or 0, imported_job.grace or 0) or None
        first_job.zone = first_job.zone if first_job.zone == imported_job.zone else None
    import_result.services[imported_job.name] = service


def _get_target_name(timer: Unit) -> str:
    stem = timer.name.removesuffix(".timer")
    # Unlike other keys, the first Unit= takes precedence.
    unit_names = (
        setting.value
        for setting in timer.settings
        if setting[:2] == ("Timer", "Unit") and setting.value
    )
    target = os.path.basename(timer.expand_specifiers(next(unit_names, "%N.service")))
    return target.replace("@.", f"@{stem.partition('@')[2] or ('' if '@' in stem else stem)}.")


def _read_timer(timer: Unit, import_result: ImportResult) -> ImportedJob | None:
    rejected = [*timer.ignored, *_iter_unknown_key_diagnostics(timer)]
    clocks: list[ImportedClock] = []
    has_other_triggers = any(timer.is_flag_set("Timer", key) for key in _EVENT_KEYS)
    for setting in timer.get_settings("Timer", "OnCalendar", *_MONOTONIC_KEYS):
        try:
            if (clock := _parse_trigger(timer, setting.key, setting.value)) is None:
                has_other_triggers = True
            elif clock not in clocks:
                clocks.append(clock)
        except InvalidValue as error:
            rejected.append(setting.build_diagnostic(f"{setting.key}: {error}"))
    spans: dict[str, float] = {}
    for setting in timer.settings:
        if setting.section == "Timer" and setting.key in (*_DELAY_KEYS, "AccuracySec"):
            try:
                spans[setting.key] = _parse_delay(setting.value)
            except InvalidValue as error:  # systemd also keeps the previous value
                rejected.append(setting.build_diagnostic(f"{setting.key}: {error}"))
    import_result.rejected += rejected
    file = str(timer.path)
    if not clocks and not has_other_triggers:
        if not rejected:
            import_result.add_rejection(file, 0, "the [Timer] section sets no time")
        return None
    # A boot trigger usually only gives a relative timer its first run.
    if has_other_triggers and all(isinstance(clock, OnCalendar) for clock in clocks):
        consequence = "only its OnCalendar= times are forecast" if clocks else "it has no forecast"
        import_result.add_note(
            file, 0, f"the timer is relative to boot or another event, so {consequence}"
        )
    zones = {
        _extract_zone_name(clock.expression) for clock in clocks if isinstance(clock, OnCalendar)
    }
    for zone_name in sorted(filter(None, zones)):
        if (canonical_name := parse_zone(zone_name).key) not in (zone_name, "UTC"):
            reason = (
                f"systemd ignores a time in the time zone {zone_name!r}; write {canonical_name}"
            )
            import_result.add_note(file, 0, reason)
    accuracy = round(spans.get("AccuracySec", 0))
    return ImportedJob(
        name="",
        clocks=clocks,
        tag=SYSTEMD_TAG,
        location=file,
        zone=parse_zone(zone) if len(zones) == 1 and (zone := zones.pop()) else None,
        jitter=round(sum(spans.get(key, 0) for key in _DELAY_KEYS)),
        # The default grace already covers the default AccuracySec of one minute.
        grace=accuracy + MINUTE if accuracy > MINUTE else None,
        description=_get_description(timer),
    )


def _parse_trigger(timer: Unit, key: str, value: str) -> ImportedClock | None:
    """Return the clock of a timer setting, or None if it depends on an event such as the boot."""
    if key == "OnCalendar":
        return OnCalendar(_normalize_value(timer, value))
    seconds = parse_time_span(timer.expand_specifiers(value))
    if key not in _RELATIVE_CLOCKS or seconds == inf:
        return None
    return _RELATIVE_CLOCKS[key](format_exact_duration(max(ceil(seconds), 1)))


def _parse_delay(text: str) -> float:
    if (seconds := parse_time_span(text)) > 100 * 365 * DAY:
        raise InvalidValue(f"{text!r} exceeds the limit of 100 years")
    return seconds


def _normalize_value(unit: Unit, text: str) -> str:
    return " ".join(sanitize_text(unit.expand_specifiers(text)).split())


def _extract_zone_name(expression: str) -> str:
    return zone_match[1] if (zone_match := re.search(r"\s([A-Za-z]\S*)$", expression)) else ""


def _iter_unknown_key_diagnostics(timer: Unit) -> Iterator[ImportDiagnostic]:
    """Yield a diagnostic for each misplaced or unknown timer key, which systemd ignores."""
    for setting in timer.settings:
        section, key = setting[:2]
        if section != "Timer" and key in _TIMER_KEYS:
            yield setting.build_diagnostic(f"systemd reads {key}= only under [Timer]")
        elif section == "Timer" and key not in _TIMER_KEYS and not key.startswith("X-"):
            yield setting.build_diagnostic(
                f"[Timer] has no key {key!r}{format_suggestion(key, _TIMER_KEYS)}"
            )


def _get_description(unit: Unit) -> str:
    return _normalize_value(unit, unit.get_value("Unit", "Description"))


def _read_service(
    service: Unit, imported_job: ImportedJob, import_result: TimerImportResult
) -> None:
    import_result.service_files.update(
        setting.file for setting in service.settings if setting.key in ("Description", "ExecStart")
    )
    imported_job.description = _get_description(service) or imported_job.description
    imported_job.user = sanitize_text(
        service.expand_specifiers(service.get_value("Service", "User"))
    )
    imported_job.success_exit_codes = read_success_exit_codes(service)
    if not is_user_unit(service):
        import_result.users.add(imported_job.user or "root")
    for exec_start in service.get_settings("Service", "ExecStart"):
        words = split_shell_words(service.expand_specifiers(exec_start.value))
        if invocation := find_exec_invocation(words):
            imported_job.name = sanitize_text(invocation.job)
            imported_job.is_wrapped = True
            store_path = invocation.find_store_path(is_local=import_result.is_local)
            import_result.store_paths += filter(None, [store_path])


def is_user_unit(unit: Unit) -> bool:
    """Return whether `unit` belongs to `systemctl --user`."""
    return Path(os.path.abspath(str(unit.path))).parent.parts[-2:] == ("systemd", "user")
