"""The log of a try, and the summary that stands for the log of a DAG run."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyscheduler.sources.airflow.client import AirflowClient, build_path
from pyscheduler.sources.airflow.replies import LogReply, TaskInstance
from pyscheduler.sources.airflow.runs import TaskLocator
from pyscheduler.sources.records import LogChunk, LogRequest

_END_POSITION = "end"
_GROUP_MARKERS = ("::group::", "::endgroup::")


def read_log(client: AirflowClient, request: LogRequest) -> LogChunk:
    locator = TaskLocator.from_run(request.run)
    if request.position == _END_POSITION:
        return LogChunk(b"", _END_POSITION)
    if not locator.task_id:
        return _read_task_states(client, locator)
    query = {"map_index": str(locator.map_index), "token": request.position}
    try_number = (request.run.log_reference or "").partition(" ")[0]
    reply = client.read(
        locator.build_path("logs", try_number), LogReply, query | locator.region_query
    )
    text = "".join(f"{line}\n" for line in _iter_log_lines(reply))
    return LogChunk(text.encode(errors="replace"), reply.continuation_token or _END_POSITION)


def _read_task_states(client: AirflowClient, locator: TaskLocator) -> LogChunk:
    path = build_path("dags", locator.dag_id, "dagRuns", locator.run_id, "taskInstances")
    rows = client.iter_items(path, "task_instances", TaskInstance, {"order_by": "id"})
    lines = [
        f"{row.state or 'waiting':<17} {row.task_id}"
        + (f"[{row.map_index}]" if row.map_index >= 0 else "")
        for row in sorted(rows, key=lambda row: (not row.start_date, row.start_date, row.task_id))
    ]
    origin = f"the tasks of the DAG run {locator.run_id}; each task has its own log"
    return LogChunk("".join(f"{line}\n" for line in lines).encode(), _END_POSITION, origin)


def _iter_log_lines(reply: LogReply) -> Iterator[str]:
    for record in reply.content:
        if isinstance(record, str):
            yield record
        elif not (event := str(record.get("event", ""))).startswith(_GROUP_MARKERS):
            if "timestamp" not in record and "level" not in record:
                yield event
                continue
            timestamp = str(record.get("timestamp") or "")
            time = f"{timestamp[11:19]}Z" if timestamp.endswith("Z") else timestamp
            yield f"{time} {str(record.get('level', '')).upper():<7} {event}"
            yield from _iter_traceback_lines(record)


def _iter_traceback_lines(record: Mapping[str, Any]) -> Iterator[str]:
    details = record.get("error_detail")
    for detail in reversed(details) if isinstance(details, list) else ():
        match detail:
            case {"exc_type": name, "exc_value": value, "frames": list(frames)}:
                yield "Traceback (most recent call last):"
                for frame in frames:
                    match frame:
                        case {"filename": file_name, "lineno": line_number, "name": function}:
                            yield f'  File "{file_name}", line {line_number}, in {function}'
                yield f"{name}: {value}"
