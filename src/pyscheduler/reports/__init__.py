"""JSON and text results that the CLI, the API and the timeline share."""
