"""Start and supervise commands, and record their runs."""
