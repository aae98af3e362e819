"""Time ranges, deadlines and slack of forecast entries."""
