"""The jobs that a host defines, read with the importers."""
