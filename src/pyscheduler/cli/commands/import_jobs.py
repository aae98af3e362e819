"""`pysched import crontab` and `pysched import systemd`."""

import io
import os
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from pyscheduler.cli.options import Handler
from pyscheduler.cli.output import print_line, write_stdout
from pyscheduler.config.local_timezone import find_machine_timezone, get_machine_timezone
from pyscheduler.config.paths import find_config
from pyscheduler.errors import PyschedError
from pyscheduler.importers.config_updater import update_config
from pyscheduler.importers.config_writer import format_config
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.jobs import (
    has_probable_user_column,
    import_crontabs,
    list_crontab_files,
)
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.importers.crontab.wrapping import wrap_crontabs
from pyscheduler.importers.exec_wrapper import (
    ExecWrapper,
    WrapResult,
    build_sharing_instructions,
    choose_store_path,
)
from pyscheduler.importers.files import read_file, read_text
from pyscheduler.importers.privacy import has_private_source, restrict_to_owner
from pyscheduler.importers.results import ImportDiagnostic, ImportResult, sort_diagnostics
from pyscheduler.importers.systemd.jobs import import_timers, is_user_unit
from pyscheduler.importers.systemd.wrapping import wrap_services
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE, parse_zone
from pyscheduler.text import format_count
from pyscheduler.workspace.workspace import Workspace

_PATH = click.Path(readable=False, allow_dash=True)


@dataclass
class _ImportRequest:
    timezone: str | None
    output: Path | None
    wrap: bool
    update: bool
    config: str | None
    store: str | None

    @cached_property
    def existing_config(self) -> Config | None:
        """The current config, or None. An empty file counts as None: `> FILE` just created it."""
        path = find_config(self.config)
        if path and path.exists() and path.stat().st_size:
            return Workspace(self.config).read_config()  # without synced jobs
        if path and self.wrap and not path.exists():
            raise PyschedError(f"{path} does not exist; import the config first, or pass --store")
        return None

    def resolve_store_path(self, import_result: ImportResult) -> Path:
        if explicit_store := self.store or os.environ.get("PYSCHED_STORE"):
            return Path(os.path.abspath(explicit_store))
        config = self.existing_config
        return choose_store_path(import_result, config.store if config else None)


def _add_import_options(handler: Handler) -> Handler:
    @click.option(
        "--timezone", metavar="ZONE", help="The schedules' time zone. Default: this machine's."
    )
    @click.option(
        "-o",
        "--output",
        type=click.Path(path_type=Path, readable=False),
        help="Write here instead of printing. Nothing is overwritten.",
    )
    @click.option("--wrap", is_flag=True, help="Print what to install so that runs are recorded.")
    @click.option("--update", is_flag=True, help="Update your config, keeping what you added.")
    @click.option("-c", "--config", type=_PATH, help="The config to take names and the store from.")
    @click.option("--store", type=_PATH, help="Where runs are to be recorded.")
    @wraps(handler)
    def wrapper(**options: Any) -> None:
        fields = {name: options.pop(name) for name in _ImportRequest.__match_args__}
        request = _ImportRequest(**fields)
        if request.update and (request.wrap or request.output):
            raise click.UsageError("--update edits the config, so it takes neither --wrap nor -o")
        handler(request=request, **options)

    return wrapper


@click.command("crontab")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--system/--no-system",
    default=None,
    help="Whether lines have a user column. Default: only in /etc/crontab and cron.d.",
)
@_add_import_options
def import_crontab_command(
    files: tuple[str, ...], system: bool | None, request: _ImportRequest
) -> None:
    """Print a config for the jobs in crontabs and anacrontabs (- for stdin). Nothing is changed.

    \b
      crontab -l > my.cron
      pysched import crontab my.cron -o scheduler.yaml
      pysched import crontab my.cron --wrap -o wrapped.cron && crontab wrapped.cron
    """
    paths = [path for file in files if file != "-" for path in list_crontab_files(Path(file))]
    texts = {str(path): read_file(path) for path in {p.resolve(): p for p in paths}.values()}
    if "-" in files:
        texts["<stdin>"] = read_text(sys.stdin.buffer, "<stdin>")
    zone = parse_zone(request.timezone) if request.timezone else get_machine_timezone()
    host = CronHost.from_local_machine(zone)
    crontabs = [parse_crontab(text, name, system, host) for name, text in texts.items()]
    existing_jobs = request.existing_config.jobs if request.existing_config else {}
    import_result = import_crontabs(crontabs, existing_jobs)
    if not request.wrap:
        _output_config(import_result, request)
        return
    if system is None and (ambiguous := next(filter(has_probable_user_column, crontabs), None)):
        raise PyschedError(
            f"{ambiguous.file} seems to have a user column; add --system or --no-system"
        )
    is_single_file = len(crontabs) == 1 and not Path(files[0]).is_dir()
    if not is_single_file and not request.output:
        raise click.UsageError("to wrap several crontabs, pass an output directory with -o")
    wrapped = _wrap_jobs(
        import_result, request, lambda wrapper: wrap_crontabs(crontabs, import_result, wrapper)
    )
    if is_single_file:
        _write_text("".join(wrapped.files.values()), request.output, private=True)
    elif request.output:
        _write_directory(wrapped, request.output, private=True)
    if (
        is_single_file
        and request.output
        and wrapped.wrapped_count
        and crontabs[0].tag == "crontab"
        and not crontabs[0].is_system
    ):
        _print_stderr(f"Install it with: crontab {shlex.quote(str(request.output))}")


@click.command("systemd")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@_add_import_options
def import_systemd_command(paths: tuple[str, ...], request: _ImportRequest) -> None:
    """Print a config for timers, given as files or directories. Nothing is run or changed.

    \b
      pysched import systemd /etc/systemd/system -o scheduler.yaml
      pysched import systemd /etc/systemd/system --wrap -o drop-ins
    """
    import_result = import_timers([Path(path) for path in paths])
    if not request.wrap:
        _output_config(import_result, request)
        return
    wrapped = _wrap_jobs(
        import_result, request, lambda wrapper: wrap_services(import_result, wrapper)
    )
    if not wrapped.files:
        return
    is_user_scope = all(map(is_user_unit, filter(None, import_result.services.values())))
    directory = "~/.config/systemd/user" if is_user_scope else "/etc/systemd/system"
    reload_command = (
        "systemctl --user daemon-reload" if is_user_scope else "sudo systemctl daemon-reload"
    )
    if request.output:
        _write_directory(wrapped, request.output, private=has_private_source(import_result))
        sudo = "" if is_user_scope else "sudo "
        copy_command = f"{sudo}cp -r {shlex.quote(str(request.output))}/. {directory}/"
        _print_stderr(f"Install them with: {copy_command} && {reload_command}")
    else:
        sections = (f"# {directory}/{name}\n{text}" for name, text in wrapped.files.items())
        _write_text("\n".join(sections), None)
        _print_stderr(
            f"Save each as the file named above it (-o DIRECTORY does this), then: {reload_command}"
        )


def _output_config(import_result: ImportResult, request: _ImportRequest) -> None:
    existing_config, store = request.existing_config, request.resolve_store_path(import_result)
    if request.update and not existing_config:
        raise PyschedError(
            "there is no config to update; pass its path with -c, or create one with -o"
        )
    zone, zone_origin = _choose_zone(import_result, request)
    _print_stderr(f"Schedules without a time zone are in {zone}, {zone_origin}.")
    _print_import_diagnostics(import_result)
    if existing_config and request.update:
        updated = update_config(existing_config, import_result, zone)
        if updated.added and existing_config.path and has_private_source(import_result):
            _restrict_file(existing_config.path, str(existing_config.path))
        for note in updated.notes:
            _print_stderr(note, "yellow")
        for verb, names in (("Added", updated.added), ("Rescheduled", updated.changed)):
            if names:
                _print_stderr(f"{verb}: {', '.join(names)}")
        if updated.added or updated.changed or updated.fingerprinted:
            _print_stderr(f"Updated {existing_config.path}.")
        else:
            _print_stderr(f"Nothing was changed in {existing_config.path}.")
        _warn_on_store_mismatch(import_result, existing_config.store or store, None)
        return
    if request.output and os.path.lexists(request.output):
        hint = f"to update it, use --update -c {shlex.quote(str(request.output))}"
        raise PyschedError(f"{request.output} already exists; {hint}")
    text = format_config(import_result.jobs, zone, store)
    _write_text(text, request.output, private=has_private_source(import_result))
    summary = f"Imported {format_count(len(import_result.jobs), 'job')}"
    if import_result.rejected:
        summary += f", and skipped {format_count(len(import_result.rejected), 'line')}"
    _print_stderr(f"{summary}.")
    _warn_on_store_mismatch(import_result, store, None)
    if request.output and import_result.jobs:
        default_path = find_config()
        is_default_config = default_path and default_path.resolve() == request.output.resolve()
        option = "" if is_default_config else f" -c {shlex.quote(str(request.output))}"
        _print_stderr(f"See them with: pysched tui{option}")
        if not import_result.store_paths:
            _print_stderr(f"To record their runs too, import again with: --wrap{option}")


def _choose_zone(import_result: ImportResult, request: _ImportRequest) -> tuple[ZoneInfo, str]:
    if request.timezone:
        return parse_zone(request.timezone), "from --timezone"
    if request.update and (config := request.existing_config):
        names = (job.name for job in import_result.jobs if job.name in config.jobs and not job.zone)
        if zones := [config.jobs[name].zone for name in names]:
            return config.zone if config.zone in zones else zones[0], "from the config"
    if zone := find_machine_timezone():
        return zone, "this machine's time zone (override it with --timezone)"
    return UTC_ZONE, "since this machine's time zone has no name (set it with --timezone)"


def _wrap_jobs(
    import_result: ImportResult, request: _ImportRequest, wrap: Callable[[ExecWrapper], WrapResult]
) -> WrapResult:
    store = request.resolve_store_path(import_result)
    wrapped = wrap(ExecWrapper.from_installation(store))
    import_result.notes += wrapped.notes
    _print_import_diagnostics(import_result)
    _print_diagnostics("not wrapped", wrapped.unwrapped)
    summary = f"Wrapped {format_count(wrapped.wrapped_count, 'job')}"
    if wrapped.already_wrapped_count:
        summary += f"; {wrapped.already_wrapped_count:,} already wrapped"
    _print_stderr(f"{summary}. Runs are recorded in {store}")
    _warn_on_store_mismatch(import_result, store, request.existing_config)
    for line in build_sharing_instructions(import_result.users, store):
        _print_stderr(line, "yellow")
    return wrapped


def _warn_on_store_mismatch(
    import_result: ImportResult, store: Path, config: Config | None
) -> None:
    """Warn if runs are recorded in a store other than `store`, where they would appear missed."""
    for other_store in dict.fromkeys(import_result.store_paths):
        if other_store.resolve() != store.resolve():
            _print_stderr(
                f"Previously wrapped jobs record in {other_store}, not in {store}", "yellow"
            )
    if config and config.store and config.store.resolve() != store.resolve():
        _print_stderr(f"{config.path} reads {config.store}; set its `store:` to {store}", "yellow")


def _print_import_diagnostics(import_result: ImportResult) -> None:
    _print_diagnostics("skipped", import_result.rejected)
    _print_diagnostics("note", import_result.notes, "")


def _print_diagnostics(
    label: str, diagnostics: Iterable[ImportDiagnostic], style: str = "yellow"
) -> None:
    for diagnostic in sort_diagnostics(diagnostics):
        _print_stderr(f"{diagnostic.location}: {label}: {diagnostic.reason}", style)


def _print_stderr(text: str, style: str = "") -> None:
    print_line(text, style, err=True)


def _restrict_file(file: int | Path, label: str) -> None:
    try:
        if restrict_to_owner(file):
            _print_stderr(
                f"Made {label} private, like its source; use chmod to share it.", "yellow"
            )
    except OSError as error:
        _print_stderr(
            f"Could not make {label} private, like its source: {error.strerror}", "yellow"
        )


def _write_directory(wrapped: WrapResult, directory: Path, *, private: bool) -> None:
    for name in wrapped.files:
        if os.path.lexists(directory / name):
            raise PyschedError(f"{directory / name} already exists; pass a new directory with -o")
    for name, text in wrapped.files.items():
        _write_text(text, directory / name, private=private)


def _write_text(text: str, path: Path | None, *, private: bool = False) -> None:
    """Write `text` to the new file `path`, or to stdout if `path` is None.

    `private` sets mode 0600, also on a file that stdout is redirected to.
    """
    data = text.encode(errors="surrogateescape")
    if not path:
        if private:
            with suppress(io.UnsupportedOperation):
                _restrict_file(sys.stdout.fileno(), "the output file")
        write_stdout(data)
        return
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        descriptor = os.open(
            path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666
        )
        with open(descriptor, "wb") as file:
            file.write(data)
    except FileExistsError:
        raise PyschedError(f"{path} already exists; pass another path with -o") from None
    except OSError as error:
        raise PyschedError(f"{path} cannot be written: {error.strerror}") from None
    _print_stderr(f"Wrote {path}")
