"""An API server that replays replies captured from Kubernetes 1.36."""

import json
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.kubernetes.loopback import LoopbackServer

CAPTURE_DIRECTORY = Path(__file__).parents[2] / "cases/kubernetes"
CAPTURED_AT = datetime.fromisoformat("2027-01-08T11:27:20Z").timestamp()
TOKEN = "secret-bearer-token"

_PAGE_SIZE = 10


def read_capture(name):
    """Return the JSON values of the capture `name`, one for each line."""
    return list(map(json.loads, (CAPTURE_DIRECTORY / name).read_text().splitlines()))


class ReplayServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.objects = {
            plural: read_capture(f"1.36-{plural}.json")[0]["items"]
            for plural in ("cronjobs", "jobs", "pods")
        }
        self.events = {plural: [] for plural in self.objects}  # each is sent once
        self.requests = []  # (method, resource, query, body)
        # Called with the handler, the resource and the query; a true result means that it replied.
        self.intercept = lambda *_: False

    def handle_api_request(self, handler, body):
        url = urlsplit(handler.path)
        query, segments = dict(parse_qsl(url.query)), url.path.split("/")
        plural = next(name for name in self.objects if name in segments)
        resource = "/".join(segments[segments.index(plural) :])
        self.requests.append((handler.command, resource, query, body and json.loads(body)))
        if handler.headers["Authorization"] != f"Bearer {TOKEN}":
            handler.send_json(401, {"message": "Unauthorized"})
        elif self.intercept(handler, resource, query):
            pass
        elif resource.endswith("/log"):
            handler.send_chunks(200, [f"output of {segments[-2]}\n".encode()])
        elif query.get("watch"):
            handler.send_chunks(200, self._iter_events(plural, int(query["timeoutSeconds"])))
        else:
            handler.send_json(200, self._build_page(plural, query))

    def _build_page(self, plural, query):
        items, start = self.objects[plural], int(query.get("continue", 0))
        if job_name := query.get("labelSelector", "").partition("=")[2]:
            items = [item for item in items if item["metadata"]["labels"]["job-name"] == job_name]
        end = start + _PAGE_SIZE
        metadata = {"resourceVersion": "1405", "continue": str(end) if end < len(items) else ""}
        return {"metadata": metadata, "items": items[start:end]}

    def _iter_events(self, plural, timeout_seconds):
        while not self.is_closed:
            while self.events[plural]:
                yield json.dumps(event := self.events[plural].pop(0)).encode() + b"\n"
                if event["type"] == "ERROR":
                    return
            if timeout_seconds == 1:
                return
            time.sleep(0.02)
