"""Importers for crontabs, systemd timers and CSV run history."""
