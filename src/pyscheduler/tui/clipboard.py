"""Copy text with OSC 52, which works over SSH, and save a file in case the terminal ignores it."""

import tempfile

from pyscheduler.tui.state import UiState

_MAX_CLIPBOARD_BYTES = 70_000  # terminals ignore a longer OSC 52


def copy_text(ui_state: UiState, text: str, description: str, suffix: str) -> None:
    tail = text.encode()[-_MAX_CLIPBOARD_BYTES:].decode(errors="ignore")
    ui_state.requests.append(("copy", tail))
    description = description if tail == text else f"the last {_MAX_CLIPBOARD_BYTES // 1000} kB"
    try:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="pysched-", suffix=suffix, delete=False
        ) as file:
            file.write(text)
    except OSError as error:
        ui_state.notice = f"Copied {description}; no file was saved: {error.strerror}"
    else:
        ui_state.notice = f"Copied {description}; saved as {file.name}"
