"""Times and labels for display."""
