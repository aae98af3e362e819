"""Generate unique job names for crontab lines, independently of line order."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from pyscheduler.importers.results import ImportDiagnostic, ImportedJob
from pyscheduler.importers.shell_commands import CommandSummary, slugify_name
from pyscheduler.schedule.model.jobs import Job

type _MatchPredicate = Callable[[UnnamedJob, Job], bool]


class UnnamedJob(NamedTuple):
    candidate_names: tuple[str, ...]  # in order of preference
    imported_job: ImportedJob


def build_candidate_names(
    summary: CommandSummary, user: str, schedule: str, command: str
) -> tuple[str, ...]:
    schedule_suffix = _format_schedule_suffix(schedule)
    command_digest = _compute_digest(user, command)
    suffixes = (
        summary.directory_hint,
        slugify_name(user),
        schedule_suffix,
        command_digest,
        f"{schedule_suffix}-{_compute_digest(user, command, schedule)}",
    )
    suffixed_names = (
        f"{summary.name}-{suffix}"
        for suffix in suffixes
        if suffix and suffix not in summary.name.split("-")
    )
    return tuple(dict.fromkeys((summary.name, *suffixed_names)))


def _format_schedule_suffix(schedule: str) -> str:
    if schedule.startswith("@"):
        return slugify_name(schedule)
    minute, hour, *_ = schedule.split()
    if minute.isdecimal() and hour.isdecimal():
        return f"{int(hour):02}{int(minute):02}"
    return _compute_digest(schedule)


def compute_fingerprint(user: str, command: str) -> str:
    """Return a digest of a line's command, too short to reveal a secret in it."""
    return _compute_digest(user, *command.split())


def _compute_digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:4]


def assign_names(
    unnamed_jobs: Iterable[UnnamedJob],
    reserved_names: Collection[str],
    existing_jobs: Mapping[str, Job],
    tags: Collection[str],
) -> list[ImportDiagnostic]:
    """Name each job after its match in `existing_jobs`, or else with a unique candidate name.

    `reserved_names` are used by wrapped lines. `tags` are the tags of the files being imported.
    Returns a note for each line that cannot be told from another that matches the same job.
    """
    unmatched_jobs = {
        name: job for name, job in existing_jobs.items() if name not in reserved_names
    }
    sorted_jobs = sorted(unnamed_jobs, key=attrgetter("candidate_names"))
    notes: list[ImportDiagnostic] = []
    new_jobs = _match_existing_jobs(sorted_jobs, unmatched_jobs, tags, notes)
    candidate_counts = Counter(
        name for unnamed_job in new_jobs for name in unnamed_job.candidate_names
    )
    used_names = {*reserved_names, *existing_jobs}
    duplicate_counters: dict[str, count[int]] = defaultdict(lambda: count(1))
    for candidate_names, imported_job in new_jobs:
        unique_names = (name for name in candidate_names if candidate_counts[name] == 1)
        name = next((name for name in unique_names if name not in used_names), "")
        while not name or name in used_names:  # only for exact duplicate lines
            name = f"{candidate_names[0]}-{next(duplicate_counters[candidate_names[0]])}"
        imported_job.name = name
        used_names.add(name)
    return notes


def _match_existing_jobs(
    unnamed_jobs: Sequence[UnnamedJob],
    unmatched_jobs: dict[str, Job],
    tags: Collection[str],
    notes: list[ImportDiagnostic],
) -> Sequence[UnnamedJob]:
    """Name the jobs that match one of `unmatched_jobs`, strictest test first; return the others."""
    names_by_description = defaultdict(list)
    names_by_fingerprint = defaultdict(list)
    for name in sorted(unmatched_jobs):
        names_by_fingerprint[unmatched_jobs[name].fingerprint].append(name)
        names_by_description[unmatched_jobs[name].description].append(name)

    def get_candidates_by_name(unnamed_job: UnnamedJob) -> Iterable[str]:
        return reversed(unnamed_job.candidate_names)

    def get_candidates_by_description(unnamed_job: UnnamedJob) -> Iterable[str]:
        description = unnamed_job.imported_job.description
        return names_by_description[description] if description else ()

    def get_candidates_by_fingerprint(unnamed_job: UnnamedJob) -> Iterable[str]:
        fingerprint = unnamed_job.imported_job.fingerprint
        return names_by_fingerprint[fingerprint] if fingerprint else ()

    def has_compatible_source(_: UnnamedJob, job: Job) -> bool:
        source_tags = [tag for tag in job.tags if _is_source_tag(tag)]
        return not source_tags or any(tag in tags for tag in source_tags)

    match_passes: list[tuple[Callable[[UnnamedJob], Iterable[str]], list[_MatchPredicate]]] = [
        (get_candidates_by_fingerprint, [has_compatible_source, _has_same_schedule]),
        (get_candidates_by_fingerprint, [has_compatible_source, _has_same_description]),
        (get_candidates_by_name, [_has_same_description, _has_same_schedule]),
        (get_candidates_by_name, [has_compatible_source, _has_same_description]),
        (get_candidates_by_name, [has_compatible_source, _has_same_schedule]),
        # The arguments were edited, or the job was renamed manually.
        (get_candidates_by_description, [has_compatible_source, _has_same_schedule]),
        (get_candidates_by_name, [has_compatible_source]),
        # The name's suffix is the job's previous start time.
        (get_candidates_by_description, [has_compatible_source, _has_same_base_name]),
    ]
    for get_candidates, predicates in match_passes:
        matches = [
            [
                name
                for name in get_candidates(unnamed_job)
                if name in unmatched_jobs
                and all(predicate(unnamed_job, unmatched_jobs[name]) for predicate in predicates)
            ]
            for unnamed_job in unnamed_jobs
        ]
        fingerprints_by_name = defaultdict(set)
        for unnamed_job, names in zip(unnamed_jobs, matches, strict=True):
            if names:
                fingerprints_by_name[names[0]].add(unnamed_job.imported_job.fingerprint)
        for (_, imported_job), names in zip(unnamed_jobs, matches, strict=True):
            # A guess between two commands could give one the history of the other.
            if names and len(fingerprints_by_name[names[0]]) > 1:
                unmatched_jobs.pop(names[0], None)
                notes.append(_build_ambiguity_note(imported_job, names[0]))
            elif name := next((name for name in names if name in unmatched_jobs), ""):
                imported_job.name = unmatched_jobs.pop(name).name
        unnamed_jobs = [job for job in unnamed_jobs if not job.imported_job.name]
    return unnamed_jobs


def _build_ambiguity_note(imported_job: ImportedJob, name: str) -> ImportDiagnostic:
    file, _, line = imported_job.location.rpartition(":")
    reason = (
        f"several lines match the job {name!r}, so none takes its name; "
        f'if this is its line, give that job `fingerprint: "{imported_job.fingerprint}"`'
    )
    return ImportDiagnostic(file, int(line), reason)


def _has_same_description(unnamed_job: UnnamedJob, job: Job) -> bool:
    return job.description == unnamed_job.imported_job.description


def _has_same_schedule(unnamed_job: UnnamedJob, job: Job) -> bool:
    return unnamed_job.imported_job.has_same_clocks(job)


def _has_same_base_name(unnamed_job: UnnamedJob, job: Job) -> bool:
    return job.name.rpartition("-")[0] == unnamed_job.candidate_names[0]


def _is_source_tag(tag: str) -> bool:
    return tag in ("crontab", "/etc/crontab", "systemd") or tag.startswith("cron.d/")
