"""Read-only HTTP API, documented in docs/api.md."""
