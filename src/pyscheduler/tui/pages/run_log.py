"""The log of one run, read from its file or from its source."""

from typing import TYPE_CHECKING

from pyscheduler.errors import PyschedError
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.logs import LogFileReader
from pyscheduler.text import sanitize_text
from pyscheduler.tui.pages.log_buffer import READ_CHUNK_BYTES, LogBuffer
from pyscheduler.tui.state import UiState

if TYPE_CHECKING:
    from pyscheduler.tui.pages.source_content import SourceLogStream


class RunLog:
    def __init__(self, ui_state: UiState, run: Run) -> None:
        """`run` must be synced, or have a log."""
        self.error_message = ""
        self.source_stream: SourceLogStream | None = None
        if run.is_synced:
            from pyscheduler.tui.pages import source_content

            self.source_stream = source_content.SourceLogStream(ui_state, run)
            self.buffer = LogBuffer(self.source_stream.read_data)
        else:
            assert run.log
            reader = LogFileReader(ui_state.health.store_path, run.log, READ_CHUNK_BYTES)
            self.buffer = LogBuffer(reader.read_data)

    @property
    def has_more(self) -> bool:
        """Whether another read would return data at once."""
        return self.buffer.has_more and not self.error_message

    @property
    def is_at_end(self) -> bool:
        """Whether all the output so far has been read."""
        return self.source_stream.is_at_end if self.source_stream else not self.has_more

    def read_next_chunk(self) -> None:
        try:
            self.buffer.read_next_chunk()
            self.error_message = ""
        except PyschedError as error:
            self.error_message = sanitize_text(str(error))
