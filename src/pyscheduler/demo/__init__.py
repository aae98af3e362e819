"""Sample jobs and simulated runs for `pysched demo`."""
