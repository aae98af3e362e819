"""The pure core: jobs, runs, clocks and the forecast. It reads no system time and does no I/O."""
