"""The `system` and `ssh` sources: cron, anacron and systemd timers, read through a shell."""
