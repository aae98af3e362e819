"""`Snapshot` implementations that read the store."""
