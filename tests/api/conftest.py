import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from typing import NamedTuple

import pytest

from tests.support.recording import PYSCHED


class HttpResponse(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class ApiServer:
    """A `pysched serve` process in the current directory, on a free loopback port."""

    def __init__(self, *options, env=None):
        self.process = subprocess.Popen(
            [*PYSCHED, "serve", "--port", "0", *options],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )
        banner = self.process.stderr.readline()
        assert banner.startswith("Serving on http://127.0.0.1:"), banner
        self.port = int(banner.rpartition(":")[2])

    def get(self, path, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read().decode())

    def close(self):
        """Send SIGINT, and assert that the server exits with status 0 and an empty stderr."""
        self.process.send_signal(signal.SIGINT)
        try:
            _, stderr = self.process.communicate(timeout=20)
        finally:
            self.process.kill()
        assert (self.process.returncode, stderr) == (0, "")


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield lambda *options, **keyword_arguments: stack.enter_context(
            closing(ApiServer(*options, **keyword_arguments))
        )
