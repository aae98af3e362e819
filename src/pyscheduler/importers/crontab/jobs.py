"""Convert parsed crontabs to jobs."""

import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.entries import Crontab, CrontabEntry
from pyscheduler.importers.crontab.job_names import (
    UnnamedJob,
    assign_names,
    build_candidate_names,
    compute_fingerprint,
)
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.importers.crontab.run_parts import iter_script_paths
from pyscheduler.importers.exec_wrapper import ExecInvocation, find_exec_invocation
from pyscheduler.importers.files import list_directory
from pyscheduler.importers.host import find_account
from pyscheduler.importers.random_sleep import compute_sleep_bound
from pyscheduler.importers.results import ImportedJob, ImportResult
from pyscheduler.importers.shell_commands import (
    SHELLS,
    CommandSummary,
    slugify_name,
    split_shell_words,
    summarize_command,
)
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import HOUR
from pyscheduler.text import sanitize_text

# Backup files of editors and package managers, which cron ignores.
_BACKUP_FILE_NAME = re.compile(r"^[.#]|~$|\.(dpkg-\w+|ucf-\w+|rpm(new|orig|save))$")
# anacron runs its jobs one after another, so each may wait for the others.
_ANACRON_GRACE_SECONDS = HOUR


@dataclass
class CrontabImportResult(ImportResult):
    # Keyed by `(file, line)`.
    jobs_to_wrap: dict[tuple[str, int], ImportedJob] = field(default_factory=dict)


def build_crontab_config(text: str, file: str, host: CronHost) -> tuple[Config, ImportResult]:
    """Return the config that importing the crontab `text` would produce, and the import result.

    `Config.store` is the store that the crontab's wrapped lines record to, if there are any.
    """
    zone, import_result = host.zone, import_crontabs([parse_crontab(text, file, host=host)], {})
    jobs = {imported_job.name: imported_job.to_job(zone) for imported_job in import_result.jobs}
    return Config(jobs, zone, store=next(iter(import_result.store_paths), None)), import_result


def list_crontab_files(path: Path) -> list[Path]:
    """Return the crontabs in the directory `path`, such as /etc/cron.d, or `[path]` for a file."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in list_directory(path)
        if file.is_file() and not _BACKUP_FILE_NAME.search(file.name)
    ]


def import_crontabs(
    crontabs: Sequence[Crontab], existing_jobs: Mapping[str, Job]
) -> CrontabImportResult:
    """Convert `crontabs` to jobs. A line that matches one of `existing_jobs` keeps its name."""
    import_result = CrontabImportResult(tags={crontab.tag for crontab in crontabs})
    wrapped_jobs: dict[str, ImportedJob] = {}
    unnamed_jobs: list[UnnamedJob] = []
    for crontab in crontabs:
        import_result.rejected += crontab.rejected
        import_result.notes += crontab.notes
        if has_probable_user_column(crontab):
            reason = "the commands start with user names; add --system"
            import_result.add_note(crontab.file, 0, reason)
        for entry in crontab.entries:
            imported_job, invocation, candidate_names = _convert_entry(crontab, entry)
            import_result.users.update(filter(None, [entry.user]))
            if not invocation:
                unnamed_jobs.append(UnnamedJob(candidate_names, imported_job))
                import_result.jobs_to_wrap[crontab.file, entry.line] = imported_job
            else:
                imported_job.name = sanitize_text(invocation.job)
                if "$" in imported_job.name:
                    reason = "the job name comes from a variable; put its value in the config"
                    import_result.add_note(crontab.file, entry.line, reason)
                store_path = invocation.find_store_path(is_local=crontab.host.is_local)
                import_result.store_paths += filter(None, [store_path])
                first_job = wrapped_jobs.setdefault(imported_job.name, imported_job)
                if first_job is not imported_job:
                    _merge_jobs(first_job, imported_job, import_result, crontab.file, entry.line)
                    continue
            script_jobs = list(_iter_script_jobs(imported_job, entry, invocation, crontab.host))
            unnamed_jobs += script_jobs
            import_result.jobs += [imported_job, *(job.imported_job for job in script_jobs)]
    import_result.notes += assign_names(
        unnamed_jobs, wrapped_jobs, existing_jobs, import_result.tags
    )
    return import_result


def _convert_entry(
    crontab: Crontab, entry: CrontabEntry
) -> tuple[ImportedJob, ExecInvocation | None, tuple[str, ...]]:
    # A command that starts with % is a template, such as `%(manage)s clean`.
    words = split_shell_words(entry.shell_command) or re.sub(r"^%\(\w+\)s", "", entry.stdin).split()
    invocation = find_exec_invocation(words)
    summary = summarize_command(invocation.command if invocation else words)
    if entry.anacron_id:
        summary = summary._replace(name=slugify_name(entry.anacron_id) or summary.name)
    script = _get_script(entry, invocation)
    sleep_bound = compute_sleep_bound(script)
    delays = [delay for delay in (entry.random_delay_seconds, sleep_bound) if delay is not None]
    imported_job = ImportedJob(
        name="",
        clocks=[entry.clock] if entry.clock else [],
        tag=crontab.tag,
        location=f"{crontab.file}:{entry.line}",
        zone=entry.zone,
        jitter=sum(delays) if delays else None,
        grace=_ANACRON_GRACE_SECONDS if entry.anacron_id else None,
        description=entry.comment or sanitize_text(summary.program),
        user=entry.user,
        fingerprint=compute_fingerprint(entry.user, script + entry.stdin),
        is_wrapped=bool(invocation),
        command=entry.command + entry.stdin,
        anacron_id=entry.anacron_id,
    )
    names = build_candidate_names(summary, entry.user, entry.schedule, entry.command.strip())
    return imported_job, invocation, names


def _get_script(entry: CrontabEntry, invocation: ExecInvocation | None) -> str:
    """Return the shell script of `entry`, without the wrapper that `--wrap` adds."""
    if invocation and SHELLS.fullmatch(PurePosixPath(invocation.command[0]).name):
        with suppress(ValueError, IndexError):
            words = shlex.split(entry.shell_command)
            return words[words.index("-c", words.index("--")) + 1]
    return " ".join(invocation.command) if invocation else entry.shell_command


def _iter_script_jobs(
    parent: ImportedJob, entry: CrontabEntry, invocation: ExecInvocation | None, host: CronHost
) -> Iterator[UnnamedJob]:
    """Yield a job for each script that `entry` starts through `run-parts`."""
    if "run-parts" not in entry.command:
        return
    for script_path in iter_script_paths(split_shell_words(_get_script(entry, invocation)), host):
        path = PurePosixPath(script_path)
        script_job = replace(
            parent,
            name="",
            clocks=list(parent.clocks),
            description=sanitize_text(script_path),
            fingerprint="",
            is_wrapped=False,
            command="",
            anacron_id="",
            script_path=script_path,
            parent=parent,
        )
        name = slugify_name(f"{path.parent.name} {path.name}") or "script"
        summary = CommandSummary(name, script_path, "")
        names = build_candidate_names(summary, entry.user, entry.schedule, script_path)
        yield UnnamedJob(names, script_job)


def _merge_jobs(
    first_job: ImportedJob,
    other_job: ImportedJob,
    import_result: ImportResult,
    file: str,
    line: int,
) -> None:
    """Merge `other_job` into `first_job`, which has the same `pysched exec` job name."""
    message_prefix = f"job name {first_job.name!r} is also used at {first_job.location}"
    if other_job.zone != first_job.zone:
        import_result.add_rejection(
            file, line, f"{message_prefix}, in another time zone; rename one"
        )
    else:
        first_job.clocks += [clock for clock in other_job.clocks if clock not in first_job.clocks]
        import_result.add_note(file, line, f"{message_prefix}, so the two are merged")


def has_probable_user_column(crontab: Crontab) -> bool:
    """Return whether `crontab` was parsed as a user crontab but appears to have a user column."""
    commands = [entry.command.split() for entry in crontab.entries]
    if crontab.is_system or crontab.dialect == "anacron" or not commands:
        return False
    first_words = {words[0] if len(words) > 1 else "" for words in commands}
    return "root" in first_words or (
        crontab.host.is_local
        and all(find_account(word) and not shutil.which(word) for word in first_words)
    )
