"""An index of names sorted by a mutable key, for reading the first names without a scan."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from operator import itemgetter

type SortKey = tuple[float, ...]


class SortedIndex:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[SortKey, str]] = {}
        self._sorted_entries: list[tuple[SortKey, str]] = []

    def set_key(self, name: str, key: SortKey | None) -> None:
        """Set the sort key of `name`, or remove `name` if `key` is None."""
        if old_entry := self._entries.pop(name, None):
            del self._sorted_entries[bisect_left(self._sorted_entries, old_entry)]
        if key is not None:
            self._entries[name] = entry = key, name
            insort(self._sorted_entries, entry)

    def get_first_names(self, count: int) -> list[str]:
        return [name for _, name in self._sorted_entries[:count]]

    def sort_names(self, names: Iterable[str]) -> list[str]:
        """Return the `names` that are in the index, sorted by key."""
        return [name for _, name in sorted(filter(None, map(self._entries.get, names)))]

    def pop_until(self, key: SortKey) -> list[str]:
        """Remove and return the names whose key is at most `key`."""
        names = self.get_first_names(bisect_right(self._sorted_entries, key, key=itemgetter(0)))
        del self._sorted_entries[: len(names)]
        for name in names:
            del self._entries[name]
        return names
