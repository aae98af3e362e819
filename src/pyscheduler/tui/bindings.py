"""Key bindings, declared on page methods. The help page and the palette are built from them."""

from collections.abc import Callable
from typing import Any, NamedTuple

_KEY_LABELS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
    "pageup": "PgUp",
    "pagedown": "PgDn",
}


class Binding(NamedTuple):
    keys: tuple[str, ...]  # characters, or Textual's names for non-printing keys
    description: str
    action: Callable[[Any], None]

    @property
    def label(self) -> str:
        return " ".join(_KEY_LABELS.get(key, key) for key in self.keys)


def bind_key(keys: str, description: str) -> Callable[[Callable[[Any], None]], Binding]:
    """Return a decorator that turns a page method into a `Binding` for space-separated `keys`."""
    return lambda action: Binding(tuple(keys.split()), description, action)


def get_bindings(page_class: type) -> list[Binding]:
    """Return the bindings of `page_class` in definition order, inherited ones last."""
    members = (member for base_class in page_class.__mro__ for member in vars(base_class).values())
    return [member for member in members if isinstance(member, Binding)]
