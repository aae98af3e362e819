"""Write replies.json from a new server: `python -m tests.support.airflow.record_replies`."""

import json
import tempfile
from pathlib import Path
from urllib.parse import quote

from tests.support.airflow.server import AirflowServer, run_airflow

REPLIES_PATH = Path(__file__).with_name("replies.json")
# Long or specific to the machine, and not read.
_OMITTED_KEYS = {
    "fileloc",
    "file_token",
    "dag_version",
    "unixname",
    "sources",
}


def record_replies(server: AirflowServer) -> None:
    replies = {}

    def record_reply(path, **query):
        replies[path] = server.call_api("GET", path, **query)
        return replies[path]

    for path in ("/monitor/health", "/assets", "/assets/events", "/dags/~/dagVersions"):
        record_reply(path)
    record_reply("/ui/dependencies")
    record_reply("/dags/~/dagRuns")
    for dag in record_reply("/dags")["dags"]:
        for path in ("/dags/{}/details", "/dags/{}/tasks", "/ui/dags/{}/deadlineAlerts"):
            record_reply(path.format(dag["dag_id"]))
        if dag["dag_id"] in ("nightly_orders", "morning_report", "weekday_interval", "tokyo_close"):
            calendar = record_reply(f"/ui/calendar/{dag['dag_id']}", granularity="hourly")
            del calendar["dag_runs"][90:]
    for row in record_reply("/dags/~/dagRuns/~/taskInstances")["task_instances"]:
        if row["try_number"] > 1:
            run_path = f"/dags/{row['dag_id']}/dagRuns/{quote(row['dag_run_id'], safe='')}"
            record_reply(f"{run_path}/taskInstances/{row['task_id']}/tries")
            record_reply(f"{run_path}/taskInstances/{row['task_id']}/logs/1")
    text = json.dumps(replies).replace(str(server.directory), "/opt/airflow")
    replies = json.loads(text, object_hook=_trim_object)
    lines = (f"{json.dumps(path)}: {json.dumps(reply)}" for path, reply in replies.items())
    REPLIES_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _trim_object(value: dict) -> dict:
    if "filename" in value:
        value["filename"] = Path(value["filename"]).name
    if "dag_run_id" in value:
        value.pop("dag_versions", None)
    return {key: item for key, item in value.items() if key not in _OMITTED_KEYS}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, run_airflow(Path(directory)) as server:
        server.wait_for_sample_runs()
        record_replies(server)
