"""Selection of the config and the store."""
