"""An HTTP server on loopback that a kubeconfig points to."""

import json
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def write_kubeconfig(path: Path, url: str, token: str, namespace="default", **cluster) -> Path:
    context = {"cluster": "test", "user": "test", "namespace": namespace}
    kubeconfig = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": url, **cluster}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": name, "context": context} for name in ("test", "other")],
    }
    path.write_text(json.dumps(kubeconfig))
    return path


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        with suppress(OSError):  # the client or the upstream has gone
            self.server.handle_api_request(self, body)

    do_POST = do_PATCH = do_DELETE = do_GET

    def send_chunks(self, status, chunks, *, is_complete=True):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if is_complete:
            self.wfile.write(b"0\r\n\r\n")

    def send_json(self, status, value):
        self.send_chunks(status, [json.dumps(value).encode()])

    def log_message(self, *_):
        pass


class LoopbackServer(ThreadingHTTPServer):
    """Serves in a `with` block. A subclass defines `handle_api_request(handler, body)`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_closed = False

    def __enter__(self):
        # The official client would send even these requests to an HTTP proxy.
        os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_closed = True
        self.shutdown()
        self.server_close()
