"""The problems that are not an entry's state."""
