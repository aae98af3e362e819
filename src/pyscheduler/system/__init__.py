"""Processes, environment variables and file descriptors."""
