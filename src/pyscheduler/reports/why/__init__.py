"""The explanations of `pysched why`."""
