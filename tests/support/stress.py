"""Seeds for the stress tests: a few in `make test`, and many in `make stress`."""

import os

SEEDS = range(int(os.environ.get("STRESS_SEEDS", "2")))
