"""Conversion between a source's jobs and their stored listings."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from pyscheduler.schedule.model.sources import JobListing
from pyscheduler.sources.records import SyncedJob
from pyscheduler.sources.run_rows import clean_text

_TIMING_KEYS = ("schedule", "timezone", "enabled", "monitor")

_decode_definition = msgspec.json.Decoder(SyncedJob).decode


def decode_listing(listing: JobListing) -> SyncedJob:
    return _decode_definition(listing.definition)


def iter_changed_listings(
    source: str,
    stored_listings: Mapping[str, JobListing],
    jobs: Mapping[str, SyncedJob],
    now: float,
) -> Iterator[JobListing]:
    """Yield the listings that make `stored_listings` equal to `jobs`; both are keyed by name."""
    for name, job in jobs.items():
        definition, stored = _encode_definition(job), stored_listings.get(name)
        if stored is None:
            # Nothing tells when a job that is found paused was paused.
            yield JobListing(
                source, name, definition, now, None if job.hold_reason is None else now
            )
        elif stored.is_removed or stored.definition != definition:
            listing = replace(stored, definition=definition, is_removed=False)
            is_rescheduled = _is_rescheduled(stored, job)
            yield replace(listing, rescheduled_at=now) if is_rescheduled else listing
    for name, stored in stored_listings.items():
        if name not in jobs and not stored.is_removed:
            yield replace(stored, is_removed=True)


def _encode_definition(job: SyncedJob) -> str:
    """Omit what changes with every run: a changed definition makes every reader merge the jobs."""
    definition = replace(
        job,
        settings=_clean_value(job.settings),
        location=clean_text(job.location),
        notes=tuple(map(clean_text, job.notes)),
        hold_reason=job.hold_reason and clean_text(job.hold_reason),
        next_start=None,
        wait_reason="",
    )
    return msgspec.json.encode(definition, order="deterministic").decode()


def _clean_value(value: object) -> object:
    match value:
        case str():
            # A multi-line value, such as an RRULE, keeps its lines.
            return "\n".join(map(clean_text, value.split("\n")))
        case Mapping():
            return {key: _clean_value(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_clean_value, value))
    return value


def _is_rescheduled(stored: JobListing, job: SyncedJob) -> bool:
    """Return whether the past firings of `job` differ from those that were in effect."""
    previous, current = decode_listing(stored), _decode_definition(_encode_definition(job))
    is_resumed = previous.hold_reason is not None and current.hold_reason is None
    return (
        stored.is_removed
        or is_resumed
        or any(previous.settings.get(key) != current.settings.get(key) for key in _TIMING_KEYS)
    )
