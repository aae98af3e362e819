"""Import and wrapping of crontabs."""
