"""An HTTP server that replays replies.json, recorded from Airflow 3.4.1, with its paging.

Tests edit the replies. The rows that they add are copies of recorded ones.
"""

import json
import threading
import time
import uuid
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

PASSWORD = "correct-horse-battery"
DAG_RUNS, INSTANCES = "/dags/~/dagRuns", "/dags/~/dagRuns/~/taskInstances"

_RECORDED_TEXT = Path(__file__).with_name("replies.json").read_text()
_MAX_PAGE_SIZE = 100


def parse_time(text):
    return datetime.fromisoformat(text).timestamp()


def format_time(seconds):
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url, airflow = urlsplit(self.path), self.server.airflow
        path = url.path.removeprefix("/api/v2")
        airflow.requests.append((self.command, path, json.loads(content or "null")))
        if path in airflow.reset_paths:
            airflow.reset_paths.remove(path)
            self.close_connection = True
            return
        if raw_reply := airflow.raw_replies.get(path):
            self.wfile.write(raw_reply)
            self.close_connection = True
            return
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        status, reply = airflow.build_reply(path, query, self.headers["Authorization"])
        body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Date", formatdate(airflow.clock(), usegmt=True))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = handle_request


class ReplayedAirflow:
    def __init__(self, tls_context=None):
        self.replies = json.loads(_RECORDED_TEXT)
        self.raw_replies = {}  # by path: the bytes to send before the connection is closed
        self.reset_paths = set()  # the next request for each gets no reply
        self.requests = []
        self.token, self.has_cursors = "first-session-token", True
        self.recorded_at = parse_time(
            self.replies["/monitor/health"]["scheduler"]["latest_scheduler_heartbeat"]
        )
        self.clock = time.time
        self.dags = self.replies["/dags"]["dags"]
        self.dag_runs = self.replies[DAG_RUNS]["dag_runs"]
        self.instances = self.replies[INSTANCES]["task_instances"]
        self._templates = json.loads(_RECORDED_TEXT)
        for row in self.dag_runs + self.instances:
            row["updated_at"] = row["end_date"]
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.airflow, self._server.handle_error = self, lambda *_: None
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self._server.server_port}"
        self.settings = {"type": "airflow", "url": self.url}
        self.settings |= {"username": "viewer", "password_env": "AIRFLOW_PASSWORD"}
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def get_dag(self, dag_id):
        return next(dag for dag in self.dags if dag["dag_id"] == dag_id)

    def add_dag(self, dag_id, tasks, **fields):
        """Add a DAG with no schedule. `tasks` has the fields of each task that are not default."""
        self.dags.append(self.get_dag("configurable") | {"dag_id": dag_id} | fields)
        self.replies[f"/dags/{dag_id}/details"] = dict(self._templates["/dags/publish/details"])
        [template] = self._templates["/dags/tokyo_close/tasks"]["tasks"]
        rows = [template | {"task_id": task_id} | values for task_id, values in tasks.items()]
        self.replies[f"/dags/{dag_id}/tasks"] = {"tasks": rows}

    def add_dag_run(self, dag_id, firing, state="running", duration=None, run_type="scheduled"):
        row = self._templates[DAG_RUNS]["dag_runs"][0] | {"dag_id": dag_id}
        row |= {
            "dag_run_id": f"{run_type}__{format_time(firing)}",
            "run_after": format_time(firing),
        }
        self.dag_runs.append(self.update_row(row, state, firing, duration))
        return row

    def add_instance(self, dag_run, task_id, state, start=None, duration=None, **fields):
        """`start` is relative to the DAG run's firing."""
        row = self._templates[INSTANCES]["task_instances"][0] | {"rendered_fields": {}}
        row |= {key: dag_run[key] for key in ("dag_id", "dag_run_id", "run_after")}
        row |= {"id": str(uuid.uuid7()), "task_id": task_id, "try_number": 1} | fields
        start = None if start is None else parse_time(dag_run["run_after"]) + start
        self.instances.append(self.update_row(row, state, start, duration))
        return row

    def update_row(self, row, state, start=None, duration=None):
        end = None if duration is None else start + duration
        row |= {"state": state, "start_date": format_time(start), "end_date": format_time(end)}
        row["updated_at"] = format_time(self.clock())
        return row

    def build_instance_path(self, row):
        run_id = quote(row["dag_run_id"], safe="")
        return f"/dags/{row['dag_id']}/dagRuns/{run_id}/taskInstances/{row['task_id']}"

    def build_reply(self, path, query, authorization):
        if path == "/auth/token":
            if self.requests[-1][2]["password"] != PASSWORD:
                return 401, {"detail": "Invalid credentials"}
            return 201, {"access_token": self.token}
        if not path.endswith("/health") and authorization != f"Bearer {self.token}":
            return 401, {"detail": "Token Expired" if authorization else "Not authenticated"}
        match path.split("/")[1:]:
            case ["dags"]:
                return 200, self._build_page("dags", self.dags, query, has_cursors=False)
            case ["dags", "~", "dagRuns"]:
                return 200, self._build_page("dag_runs", self.dag_runs[::-1], query)
            case ["dags", dag_id, "dagRuns", "~", "taskInstances"]:
                rows = [row for row in self.instances[::-1] if dag_id in ("~", row["dag_id"])]
                return 200, self._build_page("task_instances", rows, query)
            case ["assets", "events"]:
                rows = self.replies[path]["asset_events"][::-1]
                return 200, self._build_page("asset_events", rows, query, has_cursors=False)
        if path in self.replies:
            return 200, self.replies[path]
        return 404, {"detail": "Not Found"}

    def _build_page(self, key, rows, query, has_cursors=True):
        for name, value in query.items():
            field, _, operator = name.rpartition("_")
            if operator in ("gte", "lte"):
                sign = 1 if operator == "gte" else -1
                rows = [row for row in rows if row[field]]
                rows = [
                    row for row in rows if sign * (parse_time(row[field]) - parse_time(value)) >= 0
                ]
            elif operator == "id":
                rows = [row for row in rows if str(row[name]) == value]
        has_cursors = has_cursors and self.has_cursors
        start = int(query.get("offset") or (has_cursors and query.get("cursor")) or 0)
        end = start + min(int(query["limit"]), _MAX_PAGE_SIZE)
        cursor = {"next_cursor": str(end) if end < len(rows) else None} if has_cursors else {}
        return {key: rows[start:end], "total_entries": len(rows)} | cursor
