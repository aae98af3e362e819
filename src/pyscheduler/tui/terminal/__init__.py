"""The Textual app and its driver. No other package imports Textual."""
