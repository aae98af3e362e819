"""Decides which entries start now."""
