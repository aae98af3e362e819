"""Scores of past estimates and deadline verdicts against their outcomes."""
