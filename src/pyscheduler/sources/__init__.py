"""Sources: adapters that read other schedulers, and the synchronizer that stores the results."""
