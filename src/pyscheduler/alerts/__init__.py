"""Alerts: turns changes in the problems of `status` into events, and delivers them."""
