"""A source type for the tests of the synchronizer: a scheduler whose whole state is a JSON file."""

import os
import time
from pathlib import Path

import msgspec

from pyscheduler.config.field_types import TEXT_TYPE
from pyscheduler.config.sections.source_types import SOURCE_TYPES, SourceType
from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.events import Event
from pyscheduler.sources.base import Source
from pyscheduler.sources.records import LogChunk, SyncBatch, SyncedJob, SyncedRun
from pyscheduler.sources.registry import SOURCE_CLASSES

_SOURCE_TYPE = SourceType(
    {"path": TEXT_TYPE, "password_env": TEXT_TYPE}, ("path",), "path", lambda path: Path(path).stem
)
_SOURCE_CLASS = f"{__name__}:FileSource"


class SchedulerState(msgspec.Struct):
    jobs: dict[str, SyncedJob] = {}
    run_updates: list[SyncedRun] = []  # append-only; a cursor is an index into it
    events: list[Event] = []
    logs: dict[str, str] = {}
    page_size: int = 2
    error: str | None = None
    is_hanging: bool = False
    warnings: list[str] = []
    scheduler_error: str | None = None
    performed_actions: list[str] = []


class FileScheduler:
    def __init__(self, path):
        self.path = Path(path)
        self.settings = {"type": "file", "path": str(path)}

    def read_state(self):
        if not self.path.exists():
            return SchedulerState()
        return msgspec.json.decode(self.path.read_bytes(), type=SchedulerState)

    def update_state(self, **fields):
        temporary_path = self.path.with_suffix(".new")
        state = msgspec.structs.replace(self.read_state(), **fields)
        temporary_path.write_bytes(msgspec.json.encode(state))
        temporary_path.replace(self.path)

    def set_job(self, name, schedule="0 2 * * *", settings=None, **fields):
        settings = ({"schedule": schedule} if schedule else {}) | (settings or {})
        self.update_state(jobs=self.read_state().jobs | {name: SyncedJob(name, settings, **fields)})

    def delete_job(self, name):
        self.update_state(
            jobs={key: job for key, job in self.read_state().jobs.items() if key != name}
        )

    def report_run(self, job, state, started, seconds=60, external_id=None, output=None, **fields):
        """Report a run of `seconds`, or with no end if that is None."""
        current = self.read_state()
        external_id = external_id or f"{job}@{started}"
        finished = None if seconds is None else started + seconds
        fields["log_reference"] = None if output is None else external_id
        run = SyncedRun(external_id, job, state, started, finished, **fields)
        logs = current.logs | ({} if output is None else {external_id: output})
        self.update_state(run_updates=[*current.run_updates, run], logs=logs)


class FileSource(Source):
    supported_actions = frozenset({"run", "hold", "release", "mark"})

    def fetch_batches(self, request):
        state = self._read_state()
        yield SyncBatch(
            list(state.jobs.values()),
            events=state.events,
            warnings=state.warnings,
            scheduler_error=state.scheduler_error,
        )
        for index in range(int(request.cursor or 0), len(state.run_updates), state.page_size):
            runs = state.run_updates[index : index + state.page_size]
            yield SyncBatch(runs=runs, cursor=str(index + len(runs)))

    def read_log(self, request):
        data = self._read_state().logs.get(request.run.log_reference, "").encode()
        return LogChunk(data[int(request.position or 0) :], str(len(data)), "the scheduler's log")

    def read_job_details(self, job):
        return [("command", f"./{job.name} --password hunter2")]

    def describe_action(self, request):
        if request.until:
            raise SourceError("a pause has no expiry")
        return " ".join(
            filter(None, [request.kind, "the workflow", request.job.name, request.outcome])
        )

    def perform_action(self, request):
        actions = [*self._read_state().performed_actions, self.describe_action(request)]
        FileScheduler(self.config.options["path"]).update_state(performed_actions=actions)
        return f"sent {request.kind}"

    def _read_state(self):
        password, scheduler = (
            self.secrets.read_password(),
            FileScheduler(self.config.options["path"]),
        )
        while (state := scheduler.read_state()).is_hanging:
            time.sleep(0.05)
        if state.error:
            raise SourceError(state.error.format(password=password))
        return state


def register_file_source():
    SOURCE_TYPES["file"], SOURCE_CLASSES["file"] = _SOURCE_TYPE, _SOURCE_CLASS


def install_file_source(monkeypatch, directory):
    """Add the type `file` to this process, and to the processes that it starts."""
    monkeypatch.setitem(SOURCE_TYPES, "file", _SOURCE_TYPE)
    monkeypatch.setitem(SOURCE_CLASSES, "file", _SOURCE_CLASS)
    (site_directory := directory / "site").mkdir()
    (site_directory / "sitecustomize.py").write_text(
        f"from {__name__} import register_file_source\nregister_file_source()\n"
    )
    repository = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", f"{site_directory}{os.pathsep}{repository}")
