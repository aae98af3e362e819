"""Runs from the journal and from syslog files."""
