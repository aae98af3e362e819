"""Output flow control for slow connections.

sshd buffers megabytes before it applies back-pressure, so key repeat would queue minutes of stale
frames. A cursor position query is sent periodically: its reply shows how many bytes the terminal
has read.
"""

import asyncio
from collections import deque
from contextlib import suppress

_CURSOR_QUERY = "\x1b[6n"
_QUERY_INTERVAL_BYTES = 4000
_MAX_IN_FLIGHT_BYTES = 12_000
_REPLY_TIMEOUT_SECONDS = 10  # after this, the reply is considered lost


class FlowControl:
    def __init__(self) -> None:
        self._sent_bytes = self._last_query_offset = self._acknowledged_bytes = 0
        self._pending_query_offsets: deque[int] = deque()
        self._reply_event = asyncio.Event()
        self._is_open = True

    def track_output(self, data: str) -> str:
        self._sent_bytes += len(data.encode(errors="replace"))
        # Send only one query until the first reply: some terminals never reply.
        can_query = self._is_open and (self._acknowledged_bytes or not self._pending_query_offsets)
        if not can_query or self._sent_bytes - self._last_query_offset < _QUERY_INTERVAL_BYTES:
            return data
        self._last_query_offset = self._sent_bytes
        self._pending_query_offsets.append(self._sent_bytes)
        return data + _CURSOR_QUERY

    def record_reply(self) -> None:
        if self._pending_query_offsets:
            self._acknowledged_bytes = self._pending_query_offsets.popleft()
            self._reply_event.set()

    async def wait_for_capacity(self) -> None:
        """Wait until at most `_MAX_IN_FLIGHT_BYTES` are unacknowledged."""
        await self._wait_until_drained(_MAX_IN_FLIGHT_BYTES)

    async def close(self) -> None:
        """Stop querying and wait for pending replies, which would otherwise reach the shell."""
        self._is_open = False
        await self._wait_until_drained(0)

    async def _wait_until_drained(self, max_in_flight_bytes: int) -> None:
        while (
            self._acknowledged_bytes
            and self._pending_query_offsets
            and self._sent_bytes - self._acknowledged_bytes > max_in_flight_bytes
        ):
            self._reply_event.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_REPLY_TIMEOUT_SECONDS):
                    await self._reply_event.wait()
                    continue
            self._pending_query_offsets.clear()
            self._acknowledged_bytes = 0
