"""Incremental job status and problems, and polling of the config and the store."""
