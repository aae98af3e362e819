"""Result types shared by the crontab and systemd importers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule.clocks import Cron, OnCalendar, RelativeClock
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.schedule import Schedule

type ImportedClock = Cron | OnCalendar | RelativeClock


class ImportDiagnostic(NamedTuple):
    """A message about a file or line.

    It never quotes a command or variable, which may be secret.
    """

    file: str
    line: int  # 0 for the whole file
    reason: str

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


@dataclass
class ImportedJob:
    """A job read from a crontab or timer.

    If `clocks` is empty, the job has no forecast. A setting that the source cannot express is None.
    """

    name: str
    clocks: list[ImportedClock]
    tag: str  # identifies the source file type
    location: str
    zone: ZoneInfo | None = None
    jitter: float | None = None
    grace: float | None = None
    description: str = ""
    user: str = ""
    success_exit_codes: tuple[int, ...] | None = None
    fingerprint: str = ""  # tells lines with the same name, description and schedule apart
    is_wrapped: bool = False
    # How the scheduler's logs identify the job. None of these is written to a config.
    command: str = field(
        default="", repr=False, compare=False
    )  # as in the crontab; may contain secrets
    anacron_id: str = ""
    unit: str = ""
    timers: list[str] = field(default_factory=list)
    script_path: str = ""  # set for a script that `run-parts` starts
    parent: ImportedJob | None = None  # the job that calls `run-parts`, and has the runs

    def to_job(self, default_zone: ZoneInfo) -> Job:
        zone = self.zone or default_zone
        return Job(
            self.name,
            Schedule(*self.clocks, timezone=zone) if self.clocks else "manual",
            zone=zone,
            external=True,
            grace=self.grace or Job("").grace,
            jitter=self.jitter or 0,
            description=self.description,
            owner=self.user,
            tags=(self.tag,),
            location=self.location,
            success_exit_codes=self.success_exit_codes or (),
            fingerprint=self.fingerprint,
            monitor=not self.parent,
        )

    def has_same_clocks(self, job: Job) -> bool:
        return set(self.clocks) == set(job.clock_schedule.clocks if job.clock_schedule else ())


@dataclass
class ImportResult:
    jobs: list[ImportedJob] = field(default_factory=list)
    rejected: list[ImportDiagnostic] = field(default_factory=list)
    notes: list[ImportDiagnostic] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)  # one per file read, even with no jobs
    users: set[str] = field(default_factory=set)  # users that the jobs run as, if specified
    service_files: set[str] = field(default_factory=set)  # of descriptions and commands
    store_paths: list[Path] = field(default_factory=list)  # stores of already wrapped jobs

    def add_note(self, file: str, line: int, reason: str) -> None:
        self.notes.append(ImportDiagnostic(file, line, reason))

    def add_rejection(self, file: str, line: int, reason: str) -> None:
        self.rejected.append(ImportDiagnostic(file, line, reason))


def sort_diagnostics(diagnostics: Iterable[ImportDiagnostic]) -> list[ImportDiagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic[:2])
