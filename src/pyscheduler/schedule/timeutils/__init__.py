"""Durations, time zones, UTC offset transitions and date literals."""
