"""Environment variables that configure Textual before it is imported."""

import os
from importlib import import_module

_TEXTUAL_DEFAULTS = {
    "ESCDELAY": "15",  # milliseconds to distinguish Esc from an escape sequence
    "TEXTUAL_FPS": "1000",  # at 60, a key soon after a redraw waits for up to two frames
}


def configure_textual() -> None:
    """Import Textual with `_TEXTUAL_DEFAULTS` set, then unset them so jobs do not inherit them."""
    added_variables = {
        name: value for name, value in _TEXTUAL_DEFAULTS.items() if name not in os.environ
    }
    os.environ.update(added_variables)
    import_module("textual.constants")
    for name in added_variables:
        del os.environ[name]
