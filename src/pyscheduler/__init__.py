"""A terminal timeline of what ran, what runs next, and why."""
