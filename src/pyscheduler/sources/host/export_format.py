"""The replies of `pysched export`, through which the `ssh` source reads another pysched.

Within one `FORMAT_VERSION`, a new field needs a default. Readers ignore unknown fields.
"""

from typing import Any

from msgspec import Struct

from pyscheduler.schedule.model.events import Event
from pyscheduler.sources.records import SyncedRun

FORMAT_VERSION = 1
RUN_ID_PREFIX = "pysched:"  # of the `external_id` and the `log_reference` of an exported run


class ExportedJob(Struct):
    name: str
    settings: dict[str, Any] = {}  # as in `SyncedJob`; never the command or the environment
    location: str = ""
    is_external: bool = True
    first_start: float | None = None  # of its recorded runs


class ExportPage(Struct):
    format: int
    jobs: list[ExportedJob]
    runs: list[SyncedRun]  # newest first
    events: list[Event]
    cursor: str  # for the next request
    has_more: bool = False
    runner_error: str | None = None  # set if the heartbeats show that its runner is down


class ExportedLog(Struct):
    format: int
    data: bytes
    offset: int  # of the next request
