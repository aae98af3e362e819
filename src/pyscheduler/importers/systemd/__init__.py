"""Import and wrapping of systemd timers."""
