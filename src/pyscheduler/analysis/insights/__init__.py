"""Analyses that an operator asks for: histories, trends, critical paths and idle windows."""
