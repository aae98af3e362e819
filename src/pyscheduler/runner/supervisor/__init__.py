"""The process that starts commands and records their results, and its client."""
