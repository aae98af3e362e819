"""The layers of `Forecaster`: recorded runs, upstream entries and dependency checks."""
