"""The base class of schedules and their components: immutable, and compared by value."""

from collections.abc import Hashable
from typing import ClassVar, NoReturn

from msgspec import Struct, structs


class FrozenValue:
    # Hashed into `sightings.definition`. It must not change when the class is renamed.
    canonical_name: ClassVar[str]
    _key: Hashable
    _hash: int

    def _freeze(self, key: Hashable, **fields: object) -> None:
        """Set `fields` once. Two instances of one class are equal if their `key`s are equal."""
        vars(self).update(fields, _key=key, _hash=hash(key))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"cannot set {name!r}: {type(self).__name__} is immutable; create a new instance"
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FrozenValue):
            return False
        return type(other) is type(self) and other._key == self._key

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"

    def to_canonical_string(self) -> str:
        """Return a string that is identical for equal values, in any process."""
        return f"{self.canonical_name}({_format_canonical(self._key)})"

    def describe(self) -> str:
        """Return an English description."""
        raise NotImplementedError


def _format_canonical(part: object) -> str:
    if isinstance(part, FrozenValue):
        return part.to_canonical_string()
    if isinstance(part, frozenset):
        return f"{{{','.join(sorted(map(_format_canonical, part)))}}}"
    if isinstance(part, Struct):
        return _format_canonical(structs.astuple(part))
    return f"({','.join(map(_format_canonical, part))})" if isinstance(part, tuple) else repr(part)
