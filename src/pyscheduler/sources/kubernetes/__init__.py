"""The `kubernetes` source, and the executor that runs jobs on a cluster."""
