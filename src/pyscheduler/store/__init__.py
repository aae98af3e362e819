"""The SQLite run store and its log files."""
