"""User-facing errors. Front ends print them without a traceback."""


class PyschedError(Exception):
    """Base class. The message states the problem and, where possible, the fix."""


class InvalidValue(PyschedError, ValueError):
    """An invalid duration, time, time zone or schedule."""


class StoreError(PyschedError):
    """The store is corrupt, unreadable or written by a newer release."""


class StoreLocked(StoreError):
    """Another process holds the store's lock. A retry may succeed."""


class SourceError(PyschedError):
    """A source cannot be read, or refuses an action. The message gives the cause."""


class DeliveryError(PyschedError):
    """An alert channel did not accept an event. The message holds no secret."""
