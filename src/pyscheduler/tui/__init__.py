"""The timeline, as a Textual app."""
