"""A job of a host, and what identifies it there."""

from dataclasses import dataclass, field
from typing import Any, Self
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from pyscheduler.importers.config_writer import build_timing_keys
from pyscheduler.importers.results import ImportedJob
from pyscheduler.sources.records import SyncedJob


class JobReference(Struct, frozen=True, omit_defaults=True):
    """The content of `SyncedJob.reference`. It is stored, so it holds no command."""

    unit: str = ""
    manager_uid: int | None = None  # of the user whose service manager has `unit`
    short_key: str = ""  # of a crontab line's command
    script_path: str = ""  # of a script that `run-parts` starts
    output_path: str = ""  # the file to which a crontab line redirects
    output_uid: int | None = None  # of the user who writes it
    is_exported: bool = False  # the host's pysched has the job

    @classmethod
    def from_job(cls, job: SyncedJob) -> Self:
        return msgspec.json.decode(job.reference or "{}", type=cls)

    def to_text(self) -> str:
        return msgspec.json.encode(self).decode()


class Account(Struct, frozen=True):
    name: str
    uid: int
    home: str


@dataclass
class HostJob:
    imported_job: ImportedJob
    reference: JobReference
    owner: str
    command: str = field(default="", repr=False)
    notes: list[str] = field(default_factory=list)
    hold_reason: str | None = None
    unmonitored_reason: str = ""  # why the logs cannot show its runs

    @property
    def name(self) -> str:
        return self.imported_job.name

    def build_settings(self, zone: ZoneInfo) -> dict[str, Any]:
        imported_job = self.imported_job
        return {
            "timezone": zone.key,
            **build_timing_keys(imported_job),
            "description": imported_job.description,
            "fingerprint": imported_job.fingerprint,
            "owner": self.owner,
            "tags": [imported_job.tag],
        }
