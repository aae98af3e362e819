"""The `pysched` command."""
