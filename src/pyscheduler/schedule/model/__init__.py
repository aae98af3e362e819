"""Jobs, runs, entries, events, states and the `Snapshot` interface."""
