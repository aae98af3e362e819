"""HTTP and SMTP servers on loopback that record the alerts that they receive."""

import json
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.integration import find_free_port

SECRET = "s3cr3t-t0ken"


class WebhookServer(ThreadingHTTPServer):
    """`choose_reply` returns a status code, "hang", or "reset" to close without a reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.choose_reply, self.reply_body = lambda: 200, b"ok"
        self.events, self.paths, self.request_count = [], [], 0
        self.release_event = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.release_event.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore a client that was killed in the middle of a request."""


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.request_count += 1
        reply = self.server.choose_reply()
        if reply == "hang":
            self.server.release_event.wait(10)
        if reply in ("hang", "reset"):
            return
        if reply < 300:
            self.server.events.append(body)
            self.server.paths.append(self.path)
        with suppress(OSError):
            self.send_response(reply)
            self.end_headers()
            self.wfile.write(self.server.reply_body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def run_smtp_server():
    """Yield the Apprise URL of a mail server, and the list of the messages that it receives."""
    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            messages.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    controller = Controller(Handler(), "127.0.0.1", find_free_port(), server_hostname="localhost")
    controller.start()
    try:
        addresses = "from=pysched@example.org&to=ops@example.org"
        yield f"mailto://127.0.0.1:{controller.port}?{addresses}", messages
    finally:
        controller.stop()
