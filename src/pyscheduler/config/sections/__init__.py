"""One parser for each section of the config."""
