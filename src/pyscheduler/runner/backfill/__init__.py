"""Backfills: the runs of a range of past dates, requested a few at a time."""
