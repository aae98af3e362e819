"""Simulate a terminal on a slow connection, behind a buffer as large as sshd's."""

import time

CURSOR_QUERY, CURSOR_REPLY = b"\x1b[6n", "\x1b[1;1R"


class SlowLink:
    def __init__(self, app, bytes_per_second):
        self.app, self._bytes_per_second = app, bytes_per_second
        self.delivered_bytes, self._reply_count, self._last_delivery_time = (
            0,
            0,
            time.perf_counter(),
        )
        self.max_backlog = 0

    @property
    def backlog(self):
        return len(self.app.output) - self.delivered_bytes

    def deliver_output(self, seconds):
        """Deliver output for `seconds`, and reply to each delivered cursor query."""
        deadline = time.perf_counter() + seconds
        while (now := time.perf_counter()) < deadline:
            self.app.read_until_quiet(quiet=0.004, timeout=0.004)
            self.max_backlog = max(self.max_backlog, self.backlog)
            self.delivered_bytes += min(
                self.backlog, int((now - self._last_delivery_time) * self._bytes_per_second)
            )
            self._last_delivery_time = now
            query_count = self.app.output.count(CURSOR_QUERY, 0, self.delivered_bytes)
            if query_count > self._reply_count:
                self.app.send(CURSOR_REPLY * (query_count - self._reply_count))
            self._reply_count = query_count

    def drain_backlog(self):
        """Deliver output until the backlog stays empty. Return the elapsed seconds."""
        start_time = time.perf_counter()
        while self.backlog:
            while self.backlog:
                self.deliver_output(0.02)
            self.deliver_output(0.1)
        return time.perf_counter() - start_time

    def hold_key(self, key, seconds):
        """Repeat `key` 30 times per second for `seconds`."""
        for _ in range(round(30 * seconds)):
            self.app.send(key)
            self.deliver_output(1 / 30)
