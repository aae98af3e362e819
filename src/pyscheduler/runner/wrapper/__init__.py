"""`pysched exec`: run one command and record it."""
